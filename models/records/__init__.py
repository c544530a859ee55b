"""Judge whole records: each of their parts by its own method, and what no one part shows."""
