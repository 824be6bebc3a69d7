"""Users' tables: reading and writing them, and encoding their columns as numbers."""
