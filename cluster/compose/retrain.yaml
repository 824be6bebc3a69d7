# Upload Parquet or CSV files to s3://itl/data/, and name their target here.
data:
  source: s3://itl/data/
  target: y
  staging: s3://itl/staging/  # The workers cannot see the temporary folder of another container.
model: {task: quantile}
cluster: {scheduler: "tcp://scheduler:8786"}
registry: s3://itl/models
schedule: {interval: 3600}
