"""The console: set up, chat, watch and administer in a browser."""
