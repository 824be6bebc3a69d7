"""A model's predictions over HTTP. See docs/how-to/serving.md."""
