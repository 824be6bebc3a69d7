"""Parquet files as one table, whose columns are matched by name."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from itl_dist._util.errors import InputError
from itl_dist.data.columns import require
from itl_dist.data.sources.formats import PARQUET_EXTENSIONS, TEXT_EXTENSIONS, Format, Input
from itl_dist.data.sources.listing import File, fingerprint, key_columns
from itl_dist.data.sources.parquet_pieces import Piece, parsed, read_pieces
from itl_dist.data.sources.ranges import overlaps


@dataclass(frozen=True)
class Footer:
    """A file's column types and the sizes of its row groups. ``blank`` columns hold only nulls."""

    file: File
    types: dict[str, pa.DataType]
    blank: frozenset[str]
    groups: tuple[int, ...]

    @classmethod
    def read(cls, file: File) -> "Footer":
        """Read the end of a file. One of no bytes has no rows."""
        if not file.size:
            return cls(file, {}, frozenset(), ())

        def metadata() -> pq.FileMetaData:
            with file.open(cache_type="none") as handle:
                return pq.ParquetFile(handle, pre_buffer=False).metadata

        footer = parsed(file, metadata)
        schema = footer.schema.to_arrow_schema()
        if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
            raise InputError(f"{file.name}: the column name {repeated[0]!r} is repeated")
        groups = [footer.row_group(k) for k in range(footer.num_row_groups)]
        blank = frozenset(
            footer.schema.column(j).path
            for j in range(footer.num_columns)
            if all(_only_nulls(group, j) for group in groups)
        )
        # pandas stores an index that has no name, such as that of filtered rows, as a column.
        types = {
            field.name: field.type
            for field in schema
            if not field.name.startswith("__index_level_")
        }
        return cls(file, types, blank, tuple(group.num_rows for group in groups))


@dataclass(frozen=True)
class ParquetSource:
    """A `Source` over a frozen list of row groups.

    ``faults`` says why a column cannot be read, which matters only to those who ask for it.
    """

    pieces: tuple[Piece, ...]
    schema: pa.Schema
    faults: dict[str, str]
    fingerprint: str

    @classmethod
    def open(cls, files: Sequence[File]) -> "ParquetSource":
        """Read the files' footers, and give each column a type that holds all of its values."""
        with ThreadPoolExecutor(16) as pool:
            footers = list(pool.map(Footer.read, files))
        footers = [footer for footer in footers if sum(footer.groups)] or [
            footer for footer in footers if footer.types
        ][:1]
        keys = key_columns([footer.file for footer in footers])
        pieces = []
        for k, footer in enumerate(footers):
            own = [name for name, _ in footer.file.keys if name not in footer.types]
            constants = {name: keys[name][k] for name in own}
            footers[k] = replace(footer, types=footer.types | {key: keys[key].type for key in own})
            pieces += [
                Piece(footer.file, group, 0, size, constants)
                for group, size in enumerate(footer.groups)
                if size
            ]
        types, faults = {}, {}
        for name in dict.fromkeys(name for footer in footers for name in footer.types):
            try:
                types[name] = _common_type(name, footers)
            except InputError as error:
                types[name], faults[name] = pa.null(), str(error)
        return cls(tuple(pieces), pa.schema(types), faults, fingerprint(files))

    @property
    def rows(self) -> int:
        return self._firsts[-1]

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        require(self.columns, columns)
        if faults := [self.faults[name] for name in columns if name in self.faults]:
            raise InputError(faults[0])
        pieces = [
            replace(self.pieces[k], start=low, stop=high)
            for k, low, high in overlaps(self._firsts, start, stop)
        ]
        return functools.partial(read_pieces, pieces, pa.schema(map(self.schema.field, columns)))

    @functools.cached_property
    def _firsts(self) -> list[int]:
        return [0, *itertools.accumulate(piece.stop for piece in self.pieces)]


def _only_nulls(group: pq.RowGroupMetaData, column: int) -> bool:
    statistics = group.column(column).statistics
    return statistics is not None and statistics.null_count == group.num_rows


def _common_type(name: str, footers: Sequence[Footer]) -> pa.DataType:
    if lacking := [footer.file for footer in footers if name not in footer.types]:
        others = f" and {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
        raise InputError(
            f"no column {name!r} in {lacking[0].name}{others}, but other files have it"
        )
    # Writers guess the type of a column that holds no value.
    filled = [footer for footer in footers if name not in footer.blank] or footers[:1]
    examples = {footer.types[name]: footer.file for footer in filled}
    (common, first), *rest = examples.items()
    for dtype, file in rest:
        pair = [pa.schema({name: _plain(candidate)}) for candidate in (common, dtype)]
        try:
            common = pa.unify_schemas(pair, promote_options="permissive").field(0).type
        except pa.ArrowException:
            raise InputError(
                f"column {name!r} is {common} in {first.name}, but {dtype} in {file.name}"
            ) from None
    return common


def _plain(dtype: pa.DataType) -> pa.DataType:
    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return pa.large_string() if dtype == pa.string_view() else dtype


def _is_parquet(given: Input) -> bool:
    files = given.files
    parquet = [file for file in files if file.extensions & PARQUET_EXTENSIONS]
    others = (file for file in files if not file.extensions & PARQUET_EXTENSIONS)
    text = [file for file in others if file.extensions & TEXT_EXTENSIONS]
    if parquet and text:
        raise InputError(
            f"{parquet[0].name} is Parquet, but {text[0].name} is text: "
            "name one kind with a glob, such as '*.csv'"
        )
    first = next((file for file in files if file.size), files[0])

    def magic() -> bytes:
        with first.open(cache_type="none") as handle:
            if not handle.seekable():
                raise InputError(
                    f"{first.name} cannot be read twice, like a pipe: save it as a file"
                )
            return handle.read(4)

    return bool(parquet) or first.guarded(magic) == b"PAR1"


PARQUET = Format(_is_parquet, lambda given: ParquetSource.open(given.files))
