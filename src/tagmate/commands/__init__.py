"""Chat commands, as plugins."""
