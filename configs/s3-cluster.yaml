# Data and models on S3, and a Dask cluster that is already running (see cluster/).
# Credentials never go here. Set the AWS_* variables for this process and for the workers.
data:
  source: s3://bucket/flights/
  target: delay
  staging: s3://bucket/staging/   # Only CSV needs it: a place that the workers can read.
model:
  task: quantile
  time_budget: 3600      # Seconds. A fit that is still improving by then is held.
cluster:
  scheduler: tcp://dask-scheduler:8786
registry: s3://bucket/models/delay
