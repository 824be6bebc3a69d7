"""What a fitted model answers: predictions, distributions, calibration and scores."""
