"""What a long-running monitor adds to the core: model swaps, metrics and health probes."""
