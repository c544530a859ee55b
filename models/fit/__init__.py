"""How the networks are fitted: the split, the planted errors, the training loops and distillation."""
