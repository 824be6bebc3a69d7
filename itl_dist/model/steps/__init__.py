"""Output steps, which turn a kernel model's curves into a model's answers."""
