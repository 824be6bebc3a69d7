"""What a forecaster stores beside its kernel model, and the features of a series' past."""
