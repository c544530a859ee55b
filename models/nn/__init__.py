"""The three networks, and how they are run on a device."""
