"""A model as one ONNX file, from raw columns to calibrated answers. `file.to_onnx` makes it."""

import os

# onnxruntime's official builds send telemetry to Microsoft, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
