"""Frozen values, events, errors and Protocols. No I/O."""
