"""Numba routines on plain arrays. Each has a NumPy oracle in the tests."""
