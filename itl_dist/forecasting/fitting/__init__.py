"""Fitting a forecaster: series become rows of features, which take the usual training path."""
