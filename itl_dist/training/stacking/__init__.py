"""A forest and a large smooth kernel, fitted to many outputs at once, as members of a model."""
