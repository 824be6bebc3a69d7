"""Past predictions against their actuals: scores, an alarm on decay, and recalibration."""
