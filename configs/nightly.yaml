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
  max_coverage_error: 0.15   # Hold quantiles that miss their share of the rows by more.
  max_skill_drop: 0.5        # Hold a model that has lost half the current version's skill.
registry: models/units
schedule:
  cron: "0 2 * * *"      # Or, in seconds: interval: 86400
  timezone: Europe/Paris
