"""From settings and a source of rows to a fitted model."""
