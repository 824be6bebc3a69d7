"""Tables in memory, in files and in Dask collections, as sources of rows."""
