"""What a platform's author needs to test it. Only `contract` imports pytest."""
