# Forecast four weeks of every store and item, and refit each night: itl schedule configs/forecast.yaml
data:
  source: sales/             # A long table: a row for each day, store and item.
  target: units
model:
  task: forecast
  time_column: day
  series_columns: [store, item]
  horizon: 28                # Periods of the data's own frequency.
  past_columns: [visitors]   # Not known in advance. All other columns are.
registry: models/demand
schedule:
  cron: "0 2 * * *"
