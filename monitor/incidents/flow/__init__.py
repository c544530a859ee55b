"""Incidents in event time: of volume, and of keys that are stuck or quiet."""
