"""Programs for child processes. They import nothing of Tagmate's, so they start quickly."""
