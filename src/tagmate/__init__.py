"""Tagmate: a self-hosted AI teammate for team chat."""
