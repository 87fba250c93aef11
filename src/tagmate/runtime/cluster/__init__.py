"""The Temporal engine. Temporal distributes and retries; what happened stays in our database."""
