"""A model as one ONNX file, from raw columns to calibrated answers. `file.to_onnx` makes it."""
