# Support-vector regression for every width of the tube inside which errors cost nothing.
data: {source: parts.csv, target: diameter}
model:
  task: svr
  max_level: 0.5         # The widest tube, in the target's units.
registry: models/svr
