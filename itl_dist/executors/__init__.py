"""Where blocks are computed: on this process's threads, or on a Dask cluster."""
