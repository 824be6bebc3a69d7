"""Convert CSV files to Arrow files in a staging folder, with one form for each column."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.threads import thread_count
from itl_dist.data.columns import listing
from itl_dist.data.sources.csv.batches import Batch, read_batches
from itl_dist.data.sources.csv.forms import (
    Blank,
    Numbers,
    Undecided,
    accepts,
    first_refused,
    trimmed,
)
from itl_dist.data.sources.csv.header import Header, find_header
from itl_dist.data.sources.csv.inference import ColumnForms
from itl_dist.data.sources.csv.matching import Origins, find_columns, wanted_files
from itl_dist.data.sources.formats import Format, Input
from itl_dist.data.sources.listing import File, fingerprint
from itl_dist.data.sources.request import as_written
from itl_dist.data.sources.staged import StagedSource, read_staged, staging_folder, write_staged

_FIRST_ROWS = 1000
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


def stage_csv(given: Input) -> StagedSource:
    """The rows of the files, written to a staging folder. Tells the monitor how they were read."""
    files, dialect, request, monitor = given.files, given.dialect, given.request, given.monitor
    monitor.stage("Reading the CSV")
    if request.where is not None:
        files = wanted_files(files, dialect, request)
    headers: list[Header] = []
    for file in files:
        expected = [*request.names, *(headers[0].names if headers else ())]
        if header := find_header(file, dialect, expected):
            headers.append(header)
            dialect = replace(dialect, separator=header.separator)
    if not headers:
        raise InputError(f"{files[0].name} is empty: the data has no rows")
    origins, names = find_columns(headers, request, monitor)
    columns = ColumnForms(dialect, request)
    folder = given.cleanup.enter_context(staging_folder(given.staging))
    staged = _stage(dict(zip(headers, origins, strict=True)), columns, folder)
    source = StagedSource(
        tuple(batch.path for batch in staged),
        tuple(batch.rows for batch in staged),
        _schema(names, staged, columns),
        fingerprint(files, dialect, request.names, dict(request.types)),
    )
    _refuse_totals(staged, source.schema)
    _describe(headers, staged, columns, monitor)
    return source


CSV = Format(lambda given: True, stage_csv, is_text=True)


@dataclass(frozen=True)
class _StagedBatch:
    """An Arrow file. ``fractional`` names its columns of numbers that are not exact integers."""

    file: File
    path: str
    rows: int
    empty_rows: int
    schema: pa.Schema
    fractional: set[str]
    last_label: str


def _stage(
    files: Mapping[Header, Origins], columns: ColumnForms, folder: str
) -> list[_StagedBatch]:
    """Stage every batch. If one changes a column's form, those before it are staged again."""
    staged: dict[int, _StagedBatch] = {}
    outdated: int | None = None
    with ThreadPoolExecutor(thread_count(None)) as pool:
        while outdated != 0:
            batches = itertools.chain.from_iterable(map(read_batches, files))
            limit, outdated = outdated, 0
            for k, batch in enumerate(itertools.islice(batches, limit)):
                before = dict(columns.forms)
                table = _convert(batch, files[batch.header], columns, pool)
                if columns.forms != before:
                    outdated = k if limit is None else len(staged)
                staged[k] = _write(batch, table, f"{folder}/{k}.arrow")
            for name, form in list(columns.forms.items()):
                if isinstance(form, Undecided) and form.question:
                    if not columns.read_as_text(name):
                        others = " and the other files" if len(files) > 1 else ""
                        raise InputError(f"{staged[0].file.name}{others}: {form.question}")
                    outdated = len(staged)
    return list(staged.values())


def _convert(
    batch: Batch, origins: Origins, columns: ColumnForms, pool: ThreadPoolExecutor
) -> pa.Table:
    """The batch's values. A column whose form refuses them gets a new form, if there is one."""
    rows, missing = len(batch.columns[0]), frozenset(columns.dialect.missing)
    written = {
        name: batch.columns[at] if isinstance(at, int) else pa.repeat(pa.scalar(at, "string"), rows)
        for name, at in origins.items()
    }
    cells = {
        name: trimmed(column, missing) if missing else column
        for name, column in written.items()
        if not name.startswith(as_written(""))
    }
    if not columns.forms:
        columns.learn({name: column[:_FIRST_ROWS] for name, column in cells.items()})

    def attempt(name: str) -> pa.Array | None:
        with suppress(ValueError):
            return columns.forms[name].convert(cells[name])
        return None

    while True:
        values = dict(zip(cells, pool.map(attempt, cells), strict=True))
        refused = {name: cells[name] for name in cells if values[name] is None}
        if not refused:
            return pa.table(written | values)
        columns.learn(refused)
        for name, column in refused.items():
            if not (accepts(columns.forms[name], column) or columns.read_as_text(name)):
                value, at = first_refused(columns.forms[name], column), origins[name]
                position = at if isinstance(at, int) else None
                raise batch.error(position, value, columns.fault(name, value))


def _write(batch: Batch, table: pa.Table, path: str) -> _StagedBatch:
    write_staged(table, path)
    floats = [field.name for field in table.schema if field.type == pa.float64()]
    fractional = {name for name in floats if not _are_integers(table[name])}
    last_row = (column[-1].as_py() or "" for column in batch.columns if len(column))
    label = next(filter(None, map(str.strip, last_row)), "")
    file, rows = batch.header.file, len(table)
    return _StagedBatch(file, path, rows, batch.empty_rows, table.schema, fractional, label)


def _are_integers(values: pa.ChunkedArray) -> bool:
    exact = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
    return bool(pc.all(exact, min_count=0).as_py())


def _schema(
    names: Sequence[str], staged: Sequence[_StagedBatch], columns: ColumnForms
) -> pa.Schema:
    """The columns' types. Whole numbers are integers if they are long, or may be class labels."""
    fields = {field for batch in staged for field in batch.schema}
    fractional = set().union(*(batch.fractional for batch in staged))
    types = dict.fromkeys(names, pa.null()) | {field.name: field.type for field in fields}
    long = {field.name for field in fields if field.type == pa.int64()}
    for name, dtype in types.items():
        if name in long or (name == columns.request.target and dtype == pa.float64()):
            types[name] = pa.float64() if name in fractional else pa.int64()
        # As a category, an input that had no values will take whatever it later holds.
        elif isinstance(columns.forms.get(name), Blank) and name not in columns.request.names:
            types[name] = pa.string()
    return pa.schema(types)


def _refuse_totals(staged: Sequence[_StagedBatch], schema: pa.Schema) -> None:
    """Refuse a file whose last row is labelled as a total, and is the sum of the rest."""
    numeric = {field.name: field for field in schema if field.type in (pa.float64(), pa.int64())}
    for file, group in itertools.groupby(staged, lambda batch: batch.file):
        batches = [batch for batch in group if batch.rows]
        if sum(batch.rows for batch in batches) < 3 or not _TOTAL.fullmatch(batches[-1].last_label):
            continue
        sums = dict.fromkeys(numeric, 0.0)
        for batch in batches:
            table = read_staged([(batch.path, 0, batch.rows)], pa.schema(numeric.values()))
            sums = {name: sums[name] + (pc.sum(table[name]).as_py() or 0) for name in numeric}
        last = {name: table[name][-1].as_py() for name in numeric}
        if any(v and math.isclose(sums[name] - v, v, rel_tol=1e-3) for name, v in last.items()):
            raise InputError(f"{file.name}: the last row holds the totals of the rest: delete it")


def _describe(
    headers: Sequence[Header],
    staged: Sequence[_StagedBatch],
    columns: ColumnForms,
    monitor: Monitor,
) -> None:
    """Report the dialect and each column's form, and give notice of what was left out."""
    rows, spare = sum(batch.rows for batch in staged), columns.request.spare
    forms = {name: form for name, form in columns.forms.items() if name not in spare}
    marks = {form.decimal for form in forms.values() if isinstance(form, Numbers)}
    monitor.inform(
        f"Read {rows:,} rows as CSV: separator {headers[0].separator!r}, decimal mark "
        f"{' and '.join(map(repr, sorted(filter(None, marks)) or ['.']))}, "
        f"{' and '.join(sorted({header.encoding for header in headers}))}, "
        f"header on line {headers[0].line}"
    )
    groups: dict[str, list[str]] = {}
    for name, form in forms.items():
        groups.setdefault("numbers" if isinstance(form, Numbers) else form.name, []).append(name)
    for kind, names in groups.items():
        monitor.inform(f"  {kind}: {listing(names, 12)}")
    if titled := next((header for header in headers if header.below_title), None):
        template = "{file}: the text above the header on line {line} is ignored"
        monitor.notice(Notice.of("title_rows", template, file=titled.file.name, line=titled.line))
    if empty := sum(batch.empty_rows for batch in staged):
        template = "rows that hold nothing but separators are ignored: {count:,} of them"
        monitor.notice(Notice("empty_rows", template, count=empty))
    if rows and not columns.fitted:
        monitor.notice_all(columns.notices())
