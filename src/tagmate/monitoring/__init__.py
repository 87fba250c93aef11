"""Probes, metrics, traces and JSON logs. Each is imported only when its setting is on."""
