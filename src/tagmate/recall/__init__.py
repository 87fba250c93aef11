"""Search over what a channel has said."""
