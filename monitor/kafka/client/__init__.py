"""Thin layers over confluent-kafka: connecting, reading and publishing."""
