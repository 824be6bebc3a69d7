# Forecast four weeks of every store and item, and order each night: itl schedule configs/forecast.yaml
data:
  source: sales/             # A long table: a row for each day, store and item.
  target: units
model:
  task: forecast
  time_column: day
  series_columns: [store, item]
  horizon: 28                # Periods of the data's own frequency.
  past_columns: [visitors]   # Not known in advance. All other columns are.
  holidays: DE
  censored_column: sold_out  # True where demand was at least the units sold.
  monotonic_cst: {price: -1}
registry: models/demand
score:
  source: future.csv         # The days ahead with their prices. Not needed if no column is known.
  out: forecasts/
  total_by: [store]
  totals: totals/
  plan: plan.csv             # store, item, lead_time, service_level
  orders: orders/
schedule:
  cron: "0 2 * * *"
