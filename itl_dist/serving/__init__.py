"""A model's predictions over HTTP. See docs/serving.md."""
