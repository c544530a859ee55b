"""The ways in which a cell goes wrong. Each is written once: how it is planted, recognised, undone and explained."""
