"""Join the stored predictions to the actuals that have arrived, one row for each key."""

import functools
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import Kind, kind_of, require, sortable_times, texts
from itl_dist.data.rows import Source
from itl_dist.data.sources.listing import list_files
from itl_dist.data.sources.request import as_written
from itl_dist.data.writers.tables import SUFFIXES
from itl_dist.executors.base import Executor
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted
from itl_dist.training.sampling.periods import NO_TIME, Periods
from itl_dist.workflows.config.data import Data
from itl_dist.workflows.config.policy import Monitoring
from itl_dist.workflows.retrain.scoring import SCORED_AT, VERSION

MAX_PREDICTIONS = 10_000_000
"""The join runs in memory, on at most this many predictions."""

KEY, PERIOD, ACTUAL, WEIGHT = "__key__", "__period__", "__actual__", "__weight__"
TARGET, _ORDER = "__target__", "__order__"

# How programs write a whole float, or a very large or small one. 007, 1.10 and 1E5 may be codes.
_ZERO_FRACTION = r"^(-?(?:0|[1-9]\d*))\.0+$"
_POWER = r"-?\d(?:\.\d+)?[eE][-+]\d{1,3}"
_TIME = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?"


@dataclass(frozen=True)
class Joined:
    """Predictions with their `TARGET`, its `ACTUAL` value as a float, and their ``levels``.

    ``waiting`` predictions have no actual yet, and ``revised`` ones have had several.
    """

    rows: pd.DataFrame
    levels: dict[str, float]
    waiting: int
    revised: int


@dataclass(frozen=True)
class Join:
    """How one config's predictions and actuals are read. ``model`` is the current version's.

    With no ``periods``, each scoring run is a period. ``learned`` gives the last period that each
    version was fitted on. Of several targets, ``model`` is one's, whose columns have a ``prefix``.
    """

    section: Monitoring
    model: Fitted
    periods: Periods | None
    learned: Mapping[int, float]
    executor: Executor
    monitor: Monitor
    prefix: str = ""

    def run(self, predictions: str, actuals: Data, inputs: Sequence[str] = ()) -> Joined:
        """The newest ``history`` periods that have actuals. ``inputs`` come from either side."""
        made, levels = self._predictions(predictions, inputs)
        arrived = self._actuals(actuals, made[KEY].to_numpy(), [c for c in inputs if c not in made])
        latest = arrived.sort_values(_ORDER, kind="stable", na_position="first")
        revised = latest.loc[latest.duplicated(KEY), KEY].nunique()
        latest = latest.drop_duplicates(KEY, keep="last").dropna(subset=ACTUAL)
        rows = made.merge(latest.drop(columns=_ORDER), on=KEY)
        waiting, rows = len(made) - len(rows), rows[rows[WEIGHT] > 0]
        shown = np.unique(rows[PERIOD])[-self.section.history :]
        return Joined(rows[rows[PERIOD].isin(shown)], levels, waiting, int(revised))

    def _predictions(
        self, location: str, inputs: Sequence[str]
    ) -> tuple[pd.DataFrame, dict[str, float]]:
        """For each key, its last forecast: one by a version that had not learned its period."""
        whole = location.lower().endswith(SUFFIXES)
        files = [location] if whole else sorted(file.name for file in list_files(location))
        frames, levels, count = list[pd.DataFrame](), dict[str, float](), 0
        for file in reversed(files):
            frame = self._read_predictions(file, inputs)
            levels = levels or self._levels(list(frame.columns), file)
            if set(levels) <= set(frame.columns):
                frames.append(frame)
            else:
                template = "{file} has other levels than the newest, and is left out"
                self.monitor.notice(Notice.of("other_levels", template, file=file))
            count += len(frame)
            if count > MAX_PREDICTIONS and file != files[0]:
                template = "only the newest {count:,} prediction files are read"
                self.monitor.notice(Notice("files_cut", template, count=len(frames)))
                break
        made = pd.concat(frames, join="inner", ignore_index=True)
        made = made[made[PERIOD] != NO_TIME].sort_values(SCORED_AT, kind="stable")
        # Where no prediction is known to be a forecast, the first is the likeliest to be one.
        ahead = made[made[PERIOD] > made[VERSION].map(self.learned)]
        chosen = pd.concat([ahead.drop_duplicates(KEY, keep="last"), made])
        return chosen.drop_duplicates(KEY), levels

    def _read_predictions(self, file: str, inputs: Sequence[str]) -> pd.DataFrame:
        time = [self.periods.column] if self.periods else []
        with self._open(Data(source=file), [*self.section.keys, *time]) as source:
            require(source.columns, [VERSION, SCORED_AT])
            if source.rows > MAX_PREDICTIONS:
                raise InputError(f"{file}: the monitor reads {MAX_PREDICTIONS:,} rows at most")
            columns = [*source.columns, *self._key_columns]
            table = source.reader(0, source.rows, list(dict.fromkeys(columns)))()
        keys, stamps = _keys(self._key_columns, table), sortable_times(table[SCORED_AT], SCORED_AT)
        if len(np.unique(keys)) < len(keys) and len(np.unique(stamps)) == 1:
            raise InputError(
                f"monitor.keys: {', '.join(self.section.keys)} must tell the rows apart, but "
                f"{file} has several with the same values"
            )
        prefix, wanted = (
            self.prefix + self.model.task.prefix,
            {*self.section.segments, *inputs, VERSION},
        )
        names = [c for c in table.column_names if c in wanted or c.startswith(prefix)]
        frame: pd.DataFrame = table.select(names).to_pandas()
        for name in self._levels(names, file):
            frame[name] = self.model.task.read(table[name], name)
        periods = self.periods.locate(table) if self.periods else stamps
        return frame.assign(**{KEY: keys, PERIOD: periods, SCORED_AT: stamps})

    def _actuals(self, data: Data, keys: Array, inputs: list[str]) -> pd.DataFrame:
        schema, revised = Schema.of(self.model), self.section.revised
        qualifiers = self.model.task.label_columns
        try:
            with self._open(data, [*self.section.keys, *inputs], revised, *qualifiers) as source:
                weight = schema.weight if schema.weight in source.columns else None
                names = [*self._key_columns, *inputs, schema.target, *qualifiers, weight, revised]
                columns = list(dict.fromkeys(name for name in names if name is not None))
                look = functools.partial(_matching, self._key_columns, pd.Index(keys))
                found = list(self.executor.scan(source, columns, look))
        except InputError as error:
            advice = ". To recalibrate, the actuals or score.keep must hold every input"
            raise InputError(f"the actuals: {error}{advice if inputs else ''}") from None
        if not found:
            return pd.DataFrame(columns=[KEY, ACTUAL, *qualifiers, WEIGHT, _ORDER]).astype(
                {KEY: np.uint64}
            )
        table, target = pa.concat_tables(found), str(schema.target)
        frame = pd.DataFrame({name: table[name].to_pandas() for name in (KEY, *inputs)})
        y = self.model.task.labels_of(table, target)
        frame[[ACTUAL, *qualifiers]] = y.reshape(len(y), 1 + len(qualifiers))
        frame[TARGET] = table[target].to_pandas()
        frame[WEIGHT] = table[weight].to_numpy() if weight else 1.0
        frame[_ORDER] = sortable_times(table[revised], f"column {revised!r}") if revised else 0
        return frame

    def _open(
        self, data: Data, names: list[str], *others: str | None
    ) -> AbstractContextManager[Source]:
        """The rows, with the named inputs typed as the model's, and other keys as written."""
        kinds: dict[str, Kind] = {
            column.name: column.kind for column in self.model.inputs.columns if column.name in names
        }
        kinds |= {name: kind for name, kind in data.types.items() if name in data.targets}
        written = [name for name in self.section.keys if name not in kinds]
        return data.model_copy(update={"types": kinds}).open(self.monitor, None, written, others)

    @property
    def _key_columns(self) -> list[str]:
        inputs = self.model.inputs.names
        return [name if name in inputs else as_written(name) for name in self.section.keys]

    def _levels(self, columns: list[str], file: str) -> dict[str, float]:
        model = self.model
        pattern = re.compile(re.escape(self.prefix + model.task.prefix) + r"(-?\d+(?:\.\d+)?)")
        matches = (pattern.fullmatch(name) for name in columns if name not in model.inputs.names)
        levels = {match[0]: float(match[1]) for match in matches if match}
        if not levels:
            raise InputError(f"{file} holds no predictions of a {model.task.name} model")
        return dict(sorted(levels.items(), key=lambda item: item[1]))


def _keys(columns: list[str], table: pa.Table) -> Array:
    """Equal integers for rows with equal keys, whatever the format of their file."""
    plain = {}
    for name in columns:
        values = table[name]
        kind = kind_of(name, values.type)
        if kind == "category" or name.startswith(as_written("")):
            plain[name] = _key_texts(values)
        else:
            scale = 86_400_000 if kind == "timestamp" else 1
            found = sortable_times(values, f"column {name!r}") * scale
            plain[name] = (np.rint(found) if kind == "timestamp" else found) + 0.0
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(plain), index=False))


def _key_texts(values: pa.ChunkedArray) -> Array:
    """One spelling for each key, whatever the type in which it was stored."""
    trimmed = pc.utf8_trim_whitespace(texts(values)).fill_null("")
    codes, distinct = pd.factorize(trimmed.to_pandas())
    words = pd.Series(distinct, dtype="string[pyarrow]").str.replace(
        _ZERO_FRACTION, r"\1", regex=True
    )
    powers = words[words.str.fullmatch(_POWER)]
    words.update(powers.map(lambda word: format(Decimal(word), "f")))
    times = words[words.str.fullmatch(_TIME)]
    instants = pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce").dropna()
    ticks = instants.dt.as_unit("us").astype("int64").astype("int64[pyarrow]").astype(words.dtype)
    words.update("time " + ticks)
    words = words.str.replace("^(?:True|TRUE)$", "true", regex=True)
    words = words.str.replace("^(?:False|FALSE)$", "false", regex=True)
    return np.asarray(words.to_numpy(object)[codes])


def _matching(columns: list[str], wanted: pd.Index, table: pa.Table, start: int) -> pa.Table:
    keys = _keys(columns, table)
    return table.append_column(KEY, pa.array(keys)).filter(wanted.get_indexer(keys) >= 0)
