"""Intake, context, advance, the gate and the engine. Knows no feature."""
