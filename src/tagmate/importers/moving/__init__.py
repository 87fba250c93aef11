"""Moving in from another tool. Its names for things are known only here."""
