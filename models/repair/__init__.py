"""From a flagged cell to a repair: its diagnosis, its witnesses, its certainty and its explanation."""
