# Quantiles of durations, of which some have not ended.
data: {source: customers.csv, target: months}
model:
  task: quantile
  censored_column: still_here  # True where the duration is still open.
registry: models/censored
