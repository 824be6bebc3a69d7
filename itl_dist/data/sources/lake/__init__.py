"""Delta and Iceberg tables, whose metadata says which files and rows are live."""
