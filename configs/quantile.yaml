# Every quantile of a number: itl predict configs/models/quantile DATA --levels 0.05,0.5,0.95
data: {source: sales.csv, target: units}
model:
  task: quantile
  bounds: [0, null]      # No answer is negative.
registry: models/quantile
