"""The two papers' methods as they were published."""
