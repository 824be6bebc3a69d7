"""Whether the rows that came since the last run are sound. No candidate is needed to tell."""
