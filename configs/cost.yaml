# One classifier for every trade-off between misses and false alarms, from level -1 to 1.
data: {source: payments.csv, target: outcome}
model:
  task: cost
  positive_class: fraud  # The class that is flagged. The target has exactly two.
registry: models/cost
