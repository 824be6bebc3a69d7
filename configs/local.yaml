# One machine, and nothing to set up: itl run configs/local.yaml
# Paths are relative to the folder of this file. docs/reference/config.md explains every section.
data:
  source: sales.csv      # A CSV or Parquet file, a folder of them, or a glob.
  target: units
  drop: [order_id]       # Every other column is an input.
model:
  task: quantile         # Settings that are left out tune themselves.
cluster:
  workers: 2             # They share the cores. By default, each has up to 8.
  memory_limit: 2GB      # For each worker.
registry: models/units
