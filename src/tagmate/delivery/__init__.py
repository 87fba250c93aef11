"""The one way out: the outbox, live progress, splitting and defusing."""
