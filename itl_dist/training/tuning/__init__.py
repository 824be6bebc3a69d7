"""Choosing the parts of the kernel and the penalty on held-out rows."""
