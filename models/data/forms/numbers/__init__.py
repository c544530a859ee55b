"""Numbers with a currency, a unit or local marks."""
