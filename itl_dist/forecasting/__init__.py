"""Forecasts of many series. A forecaster holds a model, and makes its rows from their pasts."""
