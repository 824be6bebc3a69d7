# One classifier for every trade-off between misses and false alarms, from level -1 to 1.
data: {source: payments.csv, target: outcome}
model:
  task: cost
  positive_class: fraud  # Of two classes, the one that is flagged.
registry: models/cost
