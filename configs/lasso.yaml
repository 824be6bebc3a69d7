# A sparse linear model for every penalty: itl coefficients configs/models/lasso
data: {source: houses.csv, target: price}
model:
  task: lasso
registry: models/lasso
export: {out: lasso.onnx}  # The current version, at the level that held-out rows chose.
