"""Immutable versions of a model, and a pointer to the current one. See docs/reference/format.md."""
