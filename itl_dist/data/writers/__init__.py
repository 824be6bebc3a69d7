"""Tables of predictions, written whole or not at all."""
