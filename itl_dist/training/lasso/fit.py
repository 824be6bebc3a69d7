"""The LASSO's fit. Its path has the usual form: Φ is the columns, and Ψ hat functions in θ."""

import dataclasses
import functools
import operator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.compute.lanes import padded
from itl_dist.data.columns import kind_of, require
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.privacy import storable
from itl_dist.data.rows import Rows
from itl_dist.data.sources.span import Span
from itl_dist.inference.metrics import Totals
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.bases.columns import NUMBER, ColumnBasis
from itl_dist.model.bases.levels import LevelBasis
from itl_dist.model.fitted import Model
from itl_dist.model.kernel_model import Anchors, KernelModel, Penalty
from itl_dist.model.kernels import HatLevelKernel
from itl_dist.model.tasks.lasso import LassoTask
from itl_dist.settings import Settings
from itl_dist.training import defaults
from itl_dist.training.background import with_background
from itl_dist.training.job import Job
from itl_dist.training.lasso.path import Path, lasso_path
from itl_dist.training.lasso.sums import BlockSums, Sums
from itl_dist.training.sampling.holdout import Holdout
from itl_dist.training.sampling.survey import survey
from itl_dist.training.sampling.weights import with_ceilings

MAX_FEATURES = 2000
MOST_CATEGORIES = 200
"""Of one column. The rarer values share one more indicator."""
_FIRST_ROWS = _DRAWN_ROWS = 1000
_FOLDS = 5
_CONSTANT = 1e-13
"""A variance below this share of the mean square, about a rough mean, is rounding."""
_LEVELS = np.array([float(f"{level:.2g}") for level in np.logspace(0, -5, 101)])
"""Those that held-out rows choose from."""
_ACTING = "time_column", "group_column", "validation_fraction", "unseen", "n_jobs", "random_state"


def fit_lasso(job: Job) -> Model:
    """The whole path, with the level that cross-validation chooses as its default."""
    budget = job.solver().budget
    job.monitor.notice_all(_idle_settings(job.settings))
    job.monitor.stage("Summing the rows")
    job = with_ceilings(job)
    block_sums = _block_sums(job)
    blocks = job.executor.scan(job.source, job.roles.columns, block_sums)
    sums = functools.reduce(operator.add, blocks)
    if not sums.counts.any():
        raise InputError(f"none of the {job.source.rows:,} rows has both a target and some weight")
    job.monitor.stage("Following the path")
    products = sums.filled()
    if not np.isfinite(products).all():
        raise InputError("some values are too large to be squared: rescale their columns")
    total = products.sum(axis=0)
    means, variances = total[0, 1:] / total[0, 0], np.diag(_covariances(total))
    varied = variances > _CONSTANT * np.diag(total)[1:] / total[0, 0]
    deviations = np.sqrt(np.where(varied, variances, 0))
    units = np.divide(1, deviations, out=np.zeros(len(means)), where=varied)
    path = _path(total, units)
    largest = float(path.penalties[-1])
    task, held_out = _validated(job, sums, products, units, largest)
    basis = replace(block_sums.basis, means=block_sums.basis.means + means[1:])
    kept = varied[1:] | (basis.codes == NUMBER) | (np.arange(basis.size) == 0) & ~varied[1:].any()
    kernel = _kernel(
        task,
        ColumnBasis(basis.fields[kept], basis.codes[kept], basis.means[kept], deviations[1:][kept]),
        Path(path.penalties / largest, path.coefficients[:, kept]),
        block_sums.origin + means[0],
    )
    objective = _errors(total, total, path.coefficients[::-1]) / total[0, 0] / 2
    summary: dict[str, Any] = {
        "target": job.roles.target,
        "weight": job.roles.weight,
        "rows": int(sums.counts.sum()),
        "dropped_rows": sums.dropped,
        "chosen": {"level": task.default_level},
        "largest_penalty": largest * float(deviations[0]),
        "rounds": [],
        "held_out": held_out,
        "solver": {
            "stop": "converged",
            "iterations": len(objective) - 1,
            "objective": objective.tolist(),
            "passes": 1,
        },
    }
    model = Model(block_sums.encoder, kernel)
    if len(drawn := Rows.join(sums.drawn)):
        model = with_background(model, drawn, job.threads)
    return model.with_summary(summary | {"seconds": budget.elapsed})


def _idle_settings(settings: Settings) -> list[Notice]:
    names = (field.name for field in dataclasses.fields(Settings) if field.name not in _ACTING)
    template = "{name}={value!r} has no effect on the LASSO"
    return [
        Notice.of("idle_setting", template, name=name, value=getattr(settings, name))
        for name in names
        if getattr(settings, name) != getattr(Settings, name)
    ]


def _block_sums(job: Job) -> BlockSums:
    """The first rows give types and rough means. Only categories and times are surveyed."""
    roles, source, seed = job.roles, job.source, job.seed()
    require(source.columns, roles.columns)
    if not roles.inputs or source.rows == 0:
        raise InputError(
            "no input column is left to learn from" if source.rows else "the data has no rows"
        )
    span = Span(source, 0, min(source.rows, _FIRST_ROWS))
    first = pa.concat_tables(job.executor.scan(span, roles.columns, _table))
    holdout, fraction = Holdout.of(job.settings, seed), job.settings.validation_fraction
    cutoffs = np.arange(1, _FOLDS) / _FOLDS
    kinds = {name: kind_of(name, first[name].type) for name in roles.inputs}
    surveyed = tuple(it for it in kinds if kinds[it] == "category" or it == holdout.time_column)
    columns = {
        name: Column(name, kind, zone=getattr(first[name].type, "tz", None))
        for name, kind in kinds.items()
    }
    if surveyed:
        found = survey(
            replace(job, roles=replace(roles, inputs=surveyed), sample_cells=2**19), seed
        )
        for name, counts in found.categories.items():
            kept = storable(counts.merged)[:MOST_CATEGORIES]
            columns[name] = Column.of_categories(name, counts, kept)
        if holdout.time_column is not None:
            holdout = holdout.with_time_limits(found.sample)
            keys = holdout.keys(found.sample, found.numbers)
            cutoffs = holdout.cutoffs(
                keys, found.rows, 1 / _FOLDS if fraction is None else fraction
            )
    encoder = Encoder(tuple(columns.values()))
    basis = ColumnBasis.of(encoder)
    if basis.size > MAX_FEATURES:
        raise InputError(
            f"the columns and their categories make {basis.size:,} coefficients, and the LASSO's "
            f"limit is {MAX_FEATURES:,}: drop some"
        )
    X, y = encoder.encode(first)[0], roles.targets(first, job.task)
    origin, *rough = np.ma.median(np.ma.masked_invalid(np.c_[y, X]), axis=0).filled(0)
    basis = replace(basis, means=np.where(basis.codes == NUMBER, np.array(rough)[basis.fields], 0))
    cutoffs = cutoffs[:0] if fraction == 0 else cutoffs
    share = _DRAWN_ROWS / source.rows
    return BlockSums(roles, job.task, encoder, basis, origin, holdout, cutoffs, share)


def _table(table: pa.Table, start: int) -> pa.Table:
    return table


def _covariances(products: Array) -> Array:
    means = products[0, 1:] / products[0, 0]
    return np.asarray(products[1:, 1:] / products[0, 0] - np.outer(means, means))


def _path(products: Array, units: Array) -> Path:
    """Coefficients in the columns' own units. ``units`` standardise the target and the features."""
    scaled = _covariances(products) * np.outer(units, units)
    path = lasso_path(scaled[1:, 1:], scaled[0, 1:])
    return replace(path, coefficients=path.coefficients * units[1:] / (units[0] or 1))


def _errors(fitted: Array, held: Array, coefficients: Array) -> Array:
    """The sums of squared errors (k,) on ``held`` rows, with the intercepts of the ``fitted``."""
    weights = np.c_[np.ones(len(coefficients)), -coefficients]
    weights = np.c_[-weights @ fitted[0, 1:] / fitted[0, 0], weights]
    return np.asarray(np.maximum((weights @ held * weights).sum(axis=1), 0))


def _validated(
    job: Job, sums: Sums, products: Array, units: Array, largest: float
) -> tuple[LassoTask, dict[str, Any] | None]:
    """The task with the level of least held-out error, and the scores on those rows."""
    task, rows = cast(LassoTask, job.task), sums.counts.sum()
    folds = np.flatnonzero((sums.counts > 0) & (sums.counts < rows))
    folds = folds[folds == 0] if job.split.by_time else folds
    if len(folds) == 0 or rows < defaults.FEWEST_VALIDATED_ROWS:
        return task, None
    levels = np.r_[_LEVELS, np.inf, task.score_levels]
    errors = np.zeros(len(levels))
    for fold in folds:
        others = np.delete(products, fold, axis=0).sum(axis=0)
        errors += _errors(others, products[fold], _path(others, units).at(largest * levels))
    tried, [constant], scored = np.split(errors, [len(_LEVELS), len(_LEVELS) + 1])
    task = replace(task, default_level=float(_LEVELS[tried.argmin()]))
    totals = {
        "squared_error": tried.min(),
        "loss_by_level": scored,
        "constant_by_level": np.full(len(scored), constant),
    }
    weight = float(products[folds, 0, 0].sum())
    return task, Totals(int(sums.counts[folds].sum()), weight, totals).scores(task)


def _kernel(task: LassoTask, basis: ColumnBasis, path: Path, mean: float) -> KernelModel:
    levels, first = np.unique(path.penalties, return_index=True)
    count, width = len(levels), padded(len(levels))
    hats = LevelBasis(HatLevelKernel(), levels, np.eye(count, width))
    return KernelModel(
        task,
        SumBasis((basis,), "float64"),
        Anchors(levels, np.full(count, 1 / count), False, hats, hats, levels.copy()),
        Penalty(0.0, 0.0, 0.0, (1.0,), (1.0,)),
        np.ascontiguousarray(np.pad(path.coefficients[first].T, [(0, 0), (0, width - count)])),
        np.full(width, mean),
        np.full(count, mean),
    )
