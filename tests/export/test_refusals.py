"""What has no function is refused by name, and a wrong file fails its check."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.records import RECORDS
from itl_dist.export import encoder, trees
from itl_dist.export.bases import on_grid, part_product
from itl_dist.export.curves import Curves
from itl_dist.export.file import to_onnx
from itl_dist.export.steps.base import apply_step
from itl_dist.export.tasks import task_answer, task_curves
from itl_dist.model.bases.levels import LevelBasis
from itl_dist.model.steps.base import Step
from itl_dist.model.steps.levels import LevelMap, Stretch
from itl_dist.model.steps.tabulated import SharedTails
from itl_dist.model.tasks import Task

REFUSED = {
    *("monotone", "shared_tails"),  # Of releases up to 0.4.0.
    *("widening", "shrinkage", "series_units"),  # Of forecasters.
}


def dispatchers_for(cls):
    if issubclass(cls, Task):
        return [task_curves, task_answer]
    if issubclass(cls, Step):
        return [apply_step]
    if issubclass(cls, LevelBasis):
        return [on_grid]
    return [part_product] if hasattr(cls, "whitening") else []


def test_every_record_is_exported_or_refused_by_name():
    errors = {}
    for name, cls in RECORDS.items():
        for dispatcher in dispatchers_for(cls) if cls.__module__.startswith("itl_dist") else ():
            try:
                dispatcher.function_for(cls)
            except InputError as error:
                errors[name] = str(error)
    assert set(errors) == REFUSED
    assert all(repr(name) in error for name, error in errors.items())


def test_a_step_is_refused_by_name(stored):
    with pytest.raises(InputError, match="the output step 'shared_tails' cannot be exported"):
        to_onnx(replace(stored("svr"), steps=(SharedTails(),)))


def test_a_subclass_is_refused_only_if_it_answers_otherwise(stored):
    class Same(Stretch):
        pass

    class Other(Stretch):
        def __call__(self, curves):
            return curves

    assert to_onnx(replace(stored("svr"), steps=(Same(0.5, 0.1),))).checked_rows
    with pytest.raises(InputError, match="the output step 'Other' cannot be exported"):
        to_onnx(replace(stored("svr"), steps=(Other(0.5, 0.1),)))


def test_the_check_finds_a_slightly_wrong_step(stored, monkeypatch):
    def moved(step, earlier, X):
        return Curves(earlier(X).grid, lambda j: earlier(X).at(step.positions[j]) + 5e-4)

    monkeypatch.setitem(apply_step.functions, LevelMap, moved)
    with pytest.raises(ItlError, match=r"failed its check.*'predictions' differ"):
        to_onnx(stored("rounds"))


def test_the_check_finds_wrong_ties_at_thresholds(stored, monkeypatch):
    search = trees.search
    monkeypatch.setattr(trees, "search", lambda *given: search(*given[:3], "right"))
    with pytest.raises(ItlError, match="failed its check"):
        to_onnx(stored("rounds"))


def test_the_check_finds_values_that_are_not_screened(stored, monkeypatch):
    monkeypatch.setattr(encoder, "_screen", lambda extents, columns, values: values)
    with pytest.raises(ItlError, match="failed its check"):
        to_onnx(stored("rounds"))


def test_the_file_holds_nothing_of_the_summary_or_of_stored_rows(stored):
    model = stored("conformal")
    other = replace(
        model,
        background=model.background[::-1] * np.where(np.arange(model.background.shape[1]), 1, 2),
        conformal=replace(model.conformal, scores=model.conformal.scores + 1),
        summary=model.summary | {"target": "secret", "rows": 12_345},
    )
    content = to_onnx(other, [0.1, 0.9]).content
    assert content == to_onnx(model, [0.1, 0.9]).content
    about = {it.key: it.value for it in onnx.load_from_string(content).metadata_props}
    assert set(about) == {"task", "levels", "columns", "time_zones"}
    assert json.loads(about["levels"]) == [0.1, 0.9]
