"""Which cells are wrong: the scoring cascade and its conformal calibration."""
