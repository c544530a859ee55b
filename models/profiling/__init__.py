"""What plain statistics learn from a table: each column's role, the relations between columns, and histograms."""
