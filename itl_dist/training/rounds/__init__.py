"""Growing the kernel in rounds on the workers, from the errors of the model so far."""
