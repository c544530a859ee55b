"""The HTML report of `check` and `evaluate`."""
