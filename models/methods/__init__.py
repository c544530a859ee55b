"""The detection methods that a model can have: the default hybrid, and the two published ones."""
