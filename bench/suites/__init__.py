"""Each module here is a suite: see bench/README.md."""
