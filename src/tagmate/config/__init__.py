"""Settings, and the channel files that people edit."""
