"""A forecaster at work: reading series, moving the origin, scenarios and scores."""
