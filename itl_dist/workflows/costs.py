"""A user's table of costs: a row for each true class, and a column for each answer."""

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import listing, numbers, texts
from itl_dist.data.spelling import match_values
from itl_dist.inference import classes
from itl_dist.model.fitted import Model
from itl_dist.model.tasks.labels import MAX_CLASSES
from itl_dist.workflows.config.data import Data


def read_cost_matrix(location: str, model: Model) -> Array:
    """The costs in the order of the model's classes. The first column names each row's class."""
    classes.probabilities(model, "--cost-matrix")
    names = classes.classes_of(model)[1]
    # A header of classes that are numbers would pass for a row.
    with Data(source=location, header_line=1).open(Monitor()) as source:
        table = source.reader(0, min(source.rows, MAX_CLASSES + 1), source.columns)()
    rows = _positions(names, texts(table[0]).fill_null("").to_pylist(), "first column")
    columns = 1 + _positions(names, table.column_names[1:], "header, after its first name,")
    return np.column_stack([numbers(table[int(k)], "the cost matrix")[rows] for k in columns])


def _positions(names: list[str], given: list[str], where: str) -> Array:
    found = match_values(names, given)
    if len(found) != len(names) or set(found) != set(range(len(names))):
        raise InputError(
            f"the cost matrix's {where} must list each class once ({listing(names)}), "
            f"but has: {listing(given)}"
        )
    return np.argsort(np.array(found))
