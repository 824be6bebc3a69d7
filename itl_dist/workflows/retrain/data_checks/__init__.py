"""Check the rows that came since the last run. A batch that passes is called sound."""
