# Quantiles of several targets, which can be drawn together.
data: {source: demand.csv, target: [north, south]}
model:
  task: quantile
registry: models/targets
