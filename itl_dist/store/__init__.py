"""Models as xarray datasets in zarr, locally or in an object store."""
