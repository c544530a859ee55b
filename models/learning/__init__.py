"""From training records to a model's parts: the plan, the cleaning of the history, and the fitting of each part."""
