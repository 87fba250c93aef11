"""Access, approvals, the meter and the audit record."""
