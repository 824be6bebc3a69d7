"""Models, checkpoints and registries as zarr stores."""
