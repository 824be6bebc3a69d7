# Outliers at every share of the rows. There is no target.
data:
  source: readings.csv
  drop: [serial]
model: {task: level-set}
registry: models/level-set
