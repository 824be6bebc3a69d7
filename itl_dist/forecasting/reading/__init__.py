"""From the rows of a long table, as it was exported, to a panel."""
