"""The one training path, from a source of rows to a tuned and calibrated model."""
