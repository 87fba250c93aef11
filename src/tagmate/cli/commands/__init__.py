"""Every module here has `register(app)`, which adds its commands to the typer app."""
