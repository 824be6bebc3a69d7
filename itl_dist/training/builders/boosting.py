"""Partitions grown by LightGBM. Only their shapes are kept: the solver fits the leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from itl_dist._util.errors import ItlError
from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist.data.encoder import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.partition import MAX_BINS, Bins, PartitionBasis

# Every numeric split reads this one mask, from the offset that puts the step at its threshold.
_STEP_MASK = np.repeat(np.array([0, 255], np.uint8), MAX_BINS // 8)
_FEWEST = 4
_ROUND = 16
_LEAST_GAIN = 0.006


@dataclass(frozen=True)
class Grower:
    """Boosts trees on binned rows, with the same result on any number of threads."""

    bins: Bins
    fields: Sequence[Field]
    threads: int
    seed: int
    budget: TimeBudget = field(default_factory=TimeBudget)
    time_share: float = 0.25

    def restarted(self) -> "Grower":
        """The same grower with its budget counted from now, as on another machine's clock."""
        return replace(self, budget=TimeBudget(self.budget.budget))

    def dataset(self, rows: Rows, like: Any = None) -> Any:
        """LightGBM's form of some encoded rows."""
        return self.binned_dataset(self.bins(rows.X), rows.y, rows.weight, like)

    def binned_dataset(self, bins: Array, y: Array, weight: Array, like: Any = None) -> Any:
        """LightGBM's form of rows that are already binned."""
        return _lightgbm().Dataset(
            bins.astype(np.float32),
            y,
            weight=None if np.ptp(weight) == 0 else weight / weight.mean(),
            reference=like,
            categorical_feature=[j for j, column in enumerate(self.fields) if column.categories],
            params=self._common,
        )

    def boost(
        self, data: Any, trees: int, validation: Any = None, free_only: bool = False, **options: Any
    ) -> Any:
        """At most ``trees`` trees: fewer, if time is short or a ``validation`` loss levels off.

        They keep order in the constrained fields, or with ``free_only`` never split on those.
        """
        share = 0.7 if len(self.fields) > 2 else 1.0
        if self.bins.signs and free_only:
            options["feature_contri"] = [float(not sign) for sign in self.bins.signs]
        elif self.bins.signs:
            options["monotone_constraints"] = list(self.bins.signs)
            options["monotone_constraints_method"] = "intermediate"
        booster = _lightgbm().Booster(self._common | {"feature_fraction": share} | options, data)
        if validation is not None:
            booster.add_valid(validation, "validation")
        last = np.inf
        for grown in range(1, trees + 1):
            booster.update()
            if grown >= _FEWEST and self.budget.past(self.time_share):
                break
            if validation is not None and grown % _ROUND == 0:
                loss = booster.eval_valid()[0][2]
                if loss > last * (1 - _LEAST_GAIN):
                    break
                last = loss
        return booster

    def fitted(self, booster: Any) -> Array:
        """The booster's values on its rows, which it has at hand."""
        found: list[Array] = []

        def keep(values: Array, _: Any) -> tuple[str, float, bool]:
            found.append(values.copy())
            return "", 0.0, False

        booster.eval_train(keep)
        return found[0]

    def partition(self, booster: Any) -> PartitionBasis:
        """The booster's trees as plain arrays."""
        return self.partition_and_values(booster)[0]

    def partition_and_values(self, booster: Any) -> tuple[PartitionBasis, Array]:
        """The booster's trees, and the values of their leaves. None has no trees."""
        leaf_values = [np.empty(0)]
        splits, shares, amplitudes = [np.empty((0, 4))], [np.empty((0, 2))], [np.empty(0)]
        masks, sizes = [_STEP_MASK], [0]
        used = len(_STEP_MASK)
        dumped = "" if booster is None else booster.model_to_string()
        for text in dumped.split("end of trees")[0].split("\nTree=")[1:]:
            tree = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
            if tree["num_leaves"] == "1":
                continue
            column, threshold = _read(tree, "split_feature", int), _read(tree, "threshold", float)
            offset = MAX_BINS - 1 - np.floor(np.clip(threshold, 0, MAX_BINS - 1))
            if tree["num_cat"] != "0":
                words, ends = (
                    _read(tree, "cat_threshold", np.uint32),
                    _read(tree, "cat_boundaries", int),
                )
                for k in np.flatnonzero(_read(tree, "decision_type", int) & 1):
                    left = words[ends[int(threshold[k])] : ends[int(threshold[k]) + 1]]
                    mask = np.zeros(
                        min(self.fields[column[k]].categories, MAX_BINS - 1) // 32 + 1, "<u4"
                    )
                    mask[: len(left)] = left
                    masks.append((~mask).view(np.uint8))
                    offset[k], used = 8 * used, used + mask.nbytes
            children = np.c_[_read(tree, "left_child", int), _read(tree, "right_child", int)]
            # A child ~k is leaf k, which a negative index finds if the leaves are reversed.
            counts = np.r_[_read(tree, "internal_count", int), _read(tree, "leaf_count", int)[::-1]]
            counts = np.maximum(counts, 1)
            values = np.r_[
                _read(tree, "internal_value", float), _read(tree, "leaf_value", float)[::-1]
            ]
            splits.append(np.c_[column, offset, children])
            shares.append(counts[children] / counts[0])
            amplitudes.append(_amplitudes(counts[children], values[children]))
            sizes.append(len(column))
            leaf_values.append(values[: len(column) - 1 : -1])
        basis = PartitionBasis(
            self.bins,
            np.vstack(splits).astype(np.int32),
            np.cumsum(sizes),
            np.concatenate(masks),
            np.vstack(shares).astype(np.float32),
            np.concatenate(amplitudes).astype(np.float32),
        )
        return basis, np.concatenate(leaf_values)

    @property
    def _common(self) -> dict[str, Any]:
        return {
            "num_threads": self.threads,
            "seed": self.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "use_missing": False,
            "max_bin": MAX_BINS + 1,
            "min_data_in_bin": 1,
            # The rows are binned already, so a few show every bin that matters.
            "bin_construct_sample_cnt": int(np.clip(2**20 / len(self.fields), 10_000, 50_000)),
            "feature_pre_filter": False,
            "verbose": -1,
        }


def _amplitudes(counts: Array, values: Array) -> Array:
    """The prior size of a tree's contrasts: the root of the typical step that boosting took."""
    mass, steps = counts.prod(axis=1) / counts.sum(axis=1), values[:, 0] - values[:, 1]
    return np.full(len(counts), max(np.average(steps**2, weights=mass), 1e-24) ** 0.25)


def _read(tree: dict[str, str], key: str, dtype: Any) -> Array:
    return np.array(tree[key].split(), dtype)


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise ItlError(
            "growing trees needs the OpenMP runtime: install libgomp1 (Debian, Ubuntu), libgomp "
            f"(Fedora) or libomp (Homebrew), or set kernel='laplace+linear' ({error})"
        ) from None
    return lightgbm
