"""The HTTP listeners. Each has its own port, so exposing one never exposes another."""
