"""A terminal's conversation with the teammate.

`talk` and `screen` face the person and import little. `visit` faces the teammate. A `Line` of
JSON joins them: through a server's `door`, or else to a Tagmate in the same process (`alone`).
"""
