"""Files and tables, which have an end: reading and rewriting them, and their summary and report."""
