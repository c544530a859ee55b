"""`dqwatch demo`."""
