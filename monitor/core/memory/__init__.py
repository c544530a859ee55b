"""What is remembered of earlier records, by partition, and the findings that come of it."""
