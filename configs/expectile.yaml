# Every expectile of a number. Level 0.5 is the mean, and higher ones weigh shortfalls more.
data:
  source: claims.csv
  target: cost
  weight: exposure       # A row counts in proportion to this column.
model: {task: expectile}
registry: models/expectile
