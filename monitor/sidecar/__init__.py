"""`dqwatch serve`: the monitor over HTTP."""
