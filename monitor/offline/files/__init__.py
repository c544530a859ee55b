"""The files that `train` and `check` read and write."""
