"""Immutable versions of a model, and one pointer to the current one. See docs/operations.md."""
