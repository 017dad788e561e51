"""Sensors, the estimate and the measuring protocol."""
