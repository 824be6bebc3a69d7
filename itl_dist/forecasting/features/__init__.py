"""The features of a row to forecast: from its series' past, its date and its known columns."""
