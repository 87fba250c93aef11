"""Chat platforms. Adapters only translate and transport."""
