"""How the records of one key follow each other, and the rules that they keep to."""
