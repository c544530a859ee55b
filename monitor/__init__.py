"""What runs: record formats, windows, incidents, metrics, Kafka and the command line."""
