"""The background of a model's explanations: made-up rows that stand for the training rows.

Each mixes the columns of a few similar rows, and has answers like theirs. The rows' shares are
tuned so that their mean answers are those of the training rows.
"""

from dataclasses import replace

import numpy as np

from itl_dist._util.hashing import row_hashes
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.encoder import Encoder
from itl_dist.data.privacy import COMMON_ROWS
from itl_dist.data.rows import Rows, observed
from itl_dist.inference.representatives import draw_by_answers, standardizer, tuned_shares
from itl_dist.model.fitted import Model, chunks

_ROWS = 64
_MIXES = 8
"""The best of this many mixes is kept for each row."""
_FEWEST_ANSWERED, _MOST_CURVES, _MOST_CELLS = 1000, 16_384, 2**21
"""These bound the training rows that are answered, and so the time that it takes."""
_MANY_FEATURES = 2000
"""A row takes about eight times as long with so many dense features."""


def with_background(model: Model, training: Rows, threads: int) -> Model:
    """The model with a background for its training rows, which are in random order."""
    sample = _rows_to_answer(model, training)
    answers = _answers(model, sample.X, threads)
    standardize = standardizer(answers, sample.weight)
    deviations = standardize(answers)
    drawn, shares = draw_by_answers(deviations, sample.weight, _ROWS)
    mixes = _mixes(model.encoder, sample.X, _neighbors(sample, deviations, drawn))
    found = standardize(_answers(model, mixes, threads)).reshape(len(drawn), _MIXES, -1)
    misses = np.linalg.norm(found - deviations[drawn, None], axis=2)
    real = _are_among(mixes, training.X).reshape(misses.shape)
    best = np.arange(len(drawn)), np.lexsort((misses, real))[:, 0]
    background, shares = mixes.reshape(*misses.shape, -1)[best], tuned_shares(found[best], shares)
    return replace(model, background=background, background_shares=shares)


def _rows_to_answer(model: Model, rows: Rows) -> Rows:
    """All of a few rows. Of many, a weighted sample that favours unusual targets."""
    if not model.task.supervised:  # Scores are bounded, so no few rows can carry their mean.
        return rows[:_FEWEST_ANSWERED]
    dense = sum(part.size for part in model.kernel.basis.parts if not part.sparse)
    cost = model.cost * (8 if dense > _MANY_FEATURES else 1)
    count = max(min(_MOST_CURVES // cost, _MOST_CELLS // rows.X.shape[1]), _FEWEST_ANSWERED)
    if len(rows) <= count:
        return rows
    y = observed(rows.y)[:, None]
    drawn, shares = draw_by_answers(standardizer(y, rows.weight)(y), rows.weight, count)
    return replace(rows[drawn], weight=shares)


def _answers(model: Model, X: Array, threads: int) -> Array:
    """The answers (n, k) at and between the scored levels, and that explained by default."""
    task, scored = model.task, model.task.score_levels
    levels = np.r_[scored, (scored[1:] + scored[:-1]) / 2]

    def of_chunk(rows: Array) -> Array:
        answers = task.answer_as_number(model.curves(rows), levels)
        if task.default_answer is None:
            return answers
        return np.c_[answers, task.answers[task.default_answer](model, rows)]

    return np.vstack(list(ordered_map(of_chunk, chunks(X), threads)))


def _neighbors(sample: Rows, deviations: Array, drawn: Array) -> Array:
    """The positions (drawn, k) of the rows nearest to each drawn one, in inputs and answers."""
    inputs = standardizer(sample.X, sample.weight)(sample.X)
    points = np.hstack([part / part.shape[1] ** 0.5 for part in (inputs, deviations)])
    distances = (points**2).sum(axis=1) - 2 * points[drawn] @ points.T
    count = min(COMMON_ROWS, len(points))
    return np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count])


def _mixes(encoder: Encoder, X: Array, neighbors: Array) -> Array:
    """`_MIXES` rows for each set of neighbours, among which the columns are dealt out evenly."""
    random, donors = np.random.default_rng(0), neighbors.repeat(_MIXES, axis=0)
    turns = np.tile(np.arange(len(encoder.columns)) % donors.shape[1], (len(donors), 1))
    donors = np.take_along_axis(random.permuted(donors, axis=1), random.permuted(turns, axis=1), 1)
    donors = donors.repeat([len(column.fields) for column in encoder.columns], axis=1)
    mixes = np.take_along_axis(X, donors, axis=0)
    for j, field in enumerate(encoder.fields):
        if not field.categories:
            mixes[:, j] = _between_values(mixes[:, j], X[:, j], random)
    return mixes


def _between_values(values: Array, column: Array, random: np.random.Generator) -> Array:
    """The values, with each that few rows hold drawn anew between the next lower and higher."""
    ordered = np.sort(column[~np.isnan(column)])
    if len(ordered) == 0:
        return values
    first, after = np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right")
    low, high = ordered.take([first - 1, after], mode="clip")
    share = random.random(len(values))
    rare = (after - first < COMMON_ROWS) & ~np.isnan(values)
    return np.where(rare, (1 - share) * low + share * high, values)


def _are_among(rows: Array, X: Array) -> Array:
    """Which rows equal one of X that has few copies, and so could be told to be someone's."""
    ordered, asked = np.sort(np.concatenate([*map(row_hashes, chunks(X))])), row_hashes(rows)
    copies = np.searchsorted(ordered, asked, "right") - np.searchsorted(ordered, asked)
    return (copies > 0) & (copies < COMMON_ROWS)
