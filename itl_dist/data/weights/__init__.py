"""What the rows' weights stand for: counts of equal rows, or how much each row matters."""
