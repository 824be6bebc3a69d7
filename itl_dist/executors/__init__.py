"""Blocks of rows, and running an operation over them on threads or on a Dask cluster."""
