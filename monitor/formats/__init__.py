"""Record formats: from message bodies to columns, and from repairs back to bodies."""
