"""How records are built: their containers, the tables of their items, and their types."""
