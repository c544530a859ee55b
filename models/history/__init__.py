"""What is wrong with the training records themselves: past outages, stray errors, and too narrow a view."""
