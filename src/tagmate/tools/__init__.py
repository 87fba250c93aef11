"""Built-in tools, each a plugin."""
