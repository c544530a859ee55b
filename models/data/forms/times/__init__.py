"""Durations, times of day and local dates."""
