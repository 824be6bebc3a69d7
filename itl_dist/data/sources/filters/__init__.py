"""Filters on rows: their text, their meaning, and sources that apply them."""
