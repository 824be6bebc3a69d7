"""One retraining run: split the rows, fit, judge the candidate and promote it."""
