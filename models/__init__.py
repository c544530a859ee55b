"""What is learned from clean records, and how a record is judged against it."""
