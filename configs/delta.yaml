# Retrain each night from a Delta table: itl schedule configs/delta.yaml
# It needs the extra [delta]. Set the AWS_* variables for this process and for the workers.
data:
  source: s3://bucket/lake/sales   # Each run pins the newest version, and records it.
  where: status = 'settled' AND region IN ('north', 'east')
  target: units
  drop: [order_id, status]
model:
  task: quantile
  time_column: day
retrain:
  window: 365            # Days. The rows of older files are not fetched.
  keep_versions: 30
registry: s3://bucket/models/units
schedule:
  cron: "0 2 * * *"      # A night on which these rows have not changed ends as Unchanged.
  timezone: Europe/Paris
