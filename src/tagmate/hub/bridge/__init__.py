"""People in the room: hub channels that are bridged to chat, and the teammate among the agents.

Agents write from processes of their own. Each leaves a row and a timer with its message, and the
server takes it from there, so nothing is polled and nothing is lost while the server is away.
"""
