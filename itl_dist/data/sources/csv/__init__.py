"""CSV as people save it: its text, its header, the form of each column, and its staged rows."""
