"""Parquet files as one table, whose columns are matched by name."""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import require
from itl_dist.data.sources.arrow_types import common_type, converted
from itl_dist.data.sources.formats import PARQUET_EXTENSIONS, TEXT_EXTENSIONS, Input
from itl_dist.data.sources.hive import in_wanted_folders, key_values
from itl_dist.data.sources.listing import File, fingerprint
from itl_dist.data.sources.parquet_footer import Footer
from itl_dist.data.sources.parquet_pieces import Piece, read_pieces
from itl_dist.data.sources.ranges import Bounds, overlaps
from itl_dist.data.sources.request import ReadRequest

_ALL = ReadRequest()


@dataclass(frozen=True)
class ParquetSource:
    """A `Source` over a frozen list of row groups.

    ``faults`` says why a column cannot be read. It is raised only if that column is asked for.
    ``bounds`` has an entry for each piece, in the columns by which pieces may be skipped.
    """

    pieces: tuple[Piece, ...]
    schema: pa.Schema
    faults: dict[str, str]
    fingerprint: str
    bounds: Bounds = field(default_factory=dict)

    @classmethod
    def open(cls, files: Sequence[File], request: ReadRequest = _ALL) -> "ParquetSource":
        """Read the files' footers, and give each column a type that holds all of its values."""
        filled = [file for file in files if file.size]
        keys = key_values(filled)
        if request.where is not None and keys:
            files = in_wanted_folders(filled, keys, Footer.read(filled[0]).types, request)
        footers = read_footers(files)
        with_rows = [footer for footer in footers if sum(footer.groups)]
        footers = with_rows or [footer for footer in footers if footer.types][:1]
        pieces = []
        for k, footer in enumerate(footers):
            constants = {
                name: keys[name][text]
                for name, text in footer.file.keys
                if name not in footer.types
            }
            added = {name: value.type for name, value in constants.items()}
            footers[k] = replace(footer, types=footer.types | added)
            pieces += [
                Piece(footer.file, group, 0, size, constants, {})
                for group, size in enumerate(footer.groups)
                if size
            ]
        types, faults = {}, {}
        for name in dict.fromkeys(name for footer in footers for name in footer.types):
            try:
                types[name] = _common_type(name, footers)
            except InputError as error:
                types[name], faults[name] = pa.null(), str(error)
        source = cls(tuple(pieces), pa.schema(types), faults, fingerprint(files))
        return source.narrowed(footers, request)

    def narrowed(self, footers: Sequence[Footer], request: ReadRequest) -> "ParquetSource":
        """With the bounds that a request can use, and only the pieces that its filter may want."""
        by_file = {footer.file: footer for footer in footers}
        bounds = {}
        for name in request.bounded(self.columns) - self.faults.keys():
            dtype = self.schema.field(name).type
            if pa.types.is_nested(dtype):
                continue
            dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
            pairs = [_bounds(piece, by_file[piece.file], name, dtype) for piece in self.pieces]
            lows, highs = (pa.array([pair[end] for pair in pairs], dtype) for end in (0, 1))
            bounds[name] = lows, highs
        wanted = request.may_want(self.columns, bounds, len(self.pieces))
        bounded = replace(self, bounds=bounds)
        return bounded if wanted.all() else bounded.only(wanted)

    def only(self, wanted: Array) -> "ParquetSource":
        """The pieces whose flag is set."""
        bounds = {
            name: (lows.filter(wanted), highs.filter(wanted))
            for name, (lows, highs) in self.bounds.items()
        }
        pieces = tuple(itertools.compress(self.pieces, wanted))
        digest = fingerprint((), self.fingerprint, np.flatnonzero(wanted).tolist())
        return replace(self, pieces=pieces, bounds=bounds, fingerprint=digest)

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


def read_footers(files: Sequence[File]) -> list[Footer]:
    """The footers of many files, read on many threads, since most of the time goes to waiting."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(Footer.read, files))


def _bounds(
    piece: Piece, footer: Footer, name: str, dtype: pa.DataType
) -> tuple[pa.Scalar, pa.Scalar]:
    if name not in piece.constants:
        return footer.bounds(piece.stored.get(name, name), piece.group, dtype)
    (value,) = converted(pa.repeat(piece.constants[name], 1), dtype)
    return value, value


def _common_type(name: str, footers: Sequence[Footer]) -> pa.DataType:
    if lacking := [footer.file for footer in footers if name not in footer.types]:
        others = f" and {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
        raise InputError(
            f"no column {name!r} in {lacking[0].name}{others}, but other files have it"
        )
    # Writers guess the type of a column that holds no value.
    filled = [footer for footer in footers if name not in footer.blank] or footers[:1]
    zoned = any(getattr(footer.types[name], "tz", None) for footer in filled)
    instant = pa.timestamp("us", "UTC")
    examples = {
        instant if zoned and name in footer.int96 else footer.types[name]: footer.file
        for footer in filled
    }
    (common, first), *rest = examples.items()
    for dtype, file in rest:
        if (both := common_type(common, dtype)) is None:
            raise InputError(
                f"column {name!r} is {common} in {first.name}, but {dtype} in {file.name}"
            )
        common = both
    return common


def is_parquet(given: Input) -> bool:
    """Whether the files are Parquet, by their names or else by the first one's first bytes."""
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
