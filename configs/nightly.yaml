# Retrain each night on the latest year: itl schedule configs/nightly.yaml
data:
  source: sales/         # A new file arrives here each day.
  target: units
model:
  task: quantile
  time_column: day       # Tune and calibrate on the newest rows.
retrain:
  window: 365            # Days, back from the newest row.
  warm_start: true       # Go on from the current version, where that is valid.
  keep_versions: 30      # The current version and its rollback target stay in any case.
gate:
  max_loss_increase: 0.005   # Hold a loss that is beyond noise, and over 0.5%, above the current.
  max_skill_drop: 0.5        # Hold a model that has lost half the current version's skill.
  accept: [2026-12-25]       # Learn from these days, however unusual they look.
  accept_after: 7            # Take a new level as real once it has lasted this many days.
score:
  source: tomorrow.csv   # Predicted by the current version after each run, held or not.
  out: predictions/      # Gains a file each run.
  levels: [0.05, 0.5, 0.95]
monitor:
  keys: [day, store]     # Join the predictions to the actuals, which are data.source by default.
  segments: [store]
  report: monitor.html
registry: models/units
schedule:
  cron: "0 2 * * *"      # Or, in seconds: interval: 86400
  timezone: Europe/Paris
