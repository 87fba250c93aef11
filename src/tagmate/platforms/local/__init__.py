"""Channels that live only in our own store."""
