# Any number of classes. Each run also writes every class's probability.
data: {source: tickets.csv, target: priority}
model:
  task: cost
registry: models/classes
score: {source: new_tickets.csv, out: predictions/classes}
