"""Run a file on a frame, as a user would."""

import json

import numpy as np
import pandas as pd

from itl_dist.export.check import open_session


def inputs_of(columns, frame):
    """A frame's columns as a file takes them, by their kinds."""
    inputs = {}
    for name, kind in columns.items():
        values = frame[name]
        if kind == "category":
            array = np.where(values.isna(), "", values.astype(str)).astype(object)
        elif kind == "timestamp":
            array = (values - pd.Timestamp(0, tz=values.dt.tz and "UTC")).dt.total_seconds()
        else:
            array = values.astype(float)
        inputs[name] = np.asarray(array)[:, None]
    return inputs


def run(content, frame):
    """A file's outputs by name."""
    session = open_session(content)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs_of(columns, frame)), strict=True))
