"""Records inside Debezium's, Kafka Connect's and CloudEvents' envelopes, and Connect's logical types."""
