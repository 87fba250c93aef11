"""Programs that run outside Tagmate's process, with nothing but the standard library."""
