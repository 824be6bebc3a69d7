"""One model as the average of members that are solved apart."""
