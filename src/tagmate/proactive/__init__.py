"""Work that nobody has just asked for. Each sub-package is a plugin of its own."""
