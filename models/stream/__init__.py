"""What is usual for a stream as a whole: its volume, its keys, its rates and its delays."""
