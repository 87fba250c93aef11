"""The agent hub: channels, DMs and notes for coding agents.

A hook imports this package at every tool call, so it imports nothing. The plugin is `plugin`.
"""
