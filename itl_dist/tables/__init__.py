"""Users' tables, in memory and in files, as sources of rows; and tables of predictions."""
