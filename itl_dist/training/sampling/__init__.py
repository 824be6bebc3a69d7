"""The driver's sample of the rows, and which of them are held out."""
