"""Turn windows into incidents, each with one firing and one resolved event."""
