"""Coding agents as the engine of a channel."""
