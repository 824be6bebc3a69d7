"""Choose the files to read, and find the requested columns in each."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.sources.csv.header import Header, find_header
from itl_dist.data.sources.hive import in_wanted_folders, key_values
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.request import Dialect, ReadRequest, as_written
from itl_dist.data.spelling import match_names

Origins = Mapping[str, int | str | None]
"""For each column, its position in a file, or the value that the file's folder gives it."""


def wanted_files(files: Sequence[File], dialect: Dialect, request: ReadRequest) -> Sequence[File]:
    """The files whose hive keys may pass the filter."""
    filled = [file for file in files if file.size]
    # Text with digits may yet be read as numbers or dates, which compare in another way.
    keys = {
        name: values
        for name, values in key_values(filled).items()
        if values[None].type != pa.string() or not re.search(r"\d", "".join(filter(None, values)))
    }
    if keys and (header := find_header(filled[0], dialect, request.names)):
        return in_wanted_folders(filled, keys, header.names, request)
    return files


def find_columns(
    headers: Sequence[Header], request: ReadRequest, monitor: Monitor
) -> tuple[list[Origins], list[str]]:
    """Where each file has the columns that are read, and the names of all columns, read or not."""
    available = [_origins(header, request) for header in headers]
    present = list(available[0])
    for origins in available[1:]:
        matched = set(match_names(list(origins), present).values())
        present += [name for name in origins if name not in matched]
    names = request.rename(present, monitor)
    named = set(replace(request, kept=()).names)
    named.update(names[written] for written in request.tested(present).values())
    wanted = {new: old for old, new in names.items() if not request.fitted or new in named}
    wanted |= {as_written(new): old for new, old in match_names(present, request.kept).items()}
    chosen: list[Origins] = []
    for header, origins in zip(headers, available, strict=True):
        found = match_names(list(origins), present)
        for new, old in wanted.items():
            if old not in found and new not in request.spare:
                raise InputError(f"no column {old!r} in {header.file.name}, but others have it")
        chosen.append({new: origins.get(found.get(old, "")) for new, old in wanted.items()})
    if not request.fitted and _is_index(headers[0].names[0]) and "Unnamed: 0" not in present:
        template = "the first column has no name, and is ignored as a saved index"
        monitor.notice(Notice("saved_index", template))
    return chosen, list(dict.fromkeys([*names.values(), *wanted]))


def _is_index(name: str) -> bool:
    return not name or bool(re.fullmatch(r"Unnamed: \d+(\.\d+)?", name))


def _origins(header: Header, request: ReadRequest) -> Origins:
    """A file's columns. One with no name goes by the name that pandas gives it, if asked for."""
    origins: dict[str, int | str | None] = {}
    indexes = len(list(itertools.takewhile(_is_index, header.names)))
    for j, name in enumerate(header.names):
        if (name and j >= indexes) or (name or f"Unnamed: {j}") in request.names:
            origins[name or f"Unnamed: {j}"] = j
    return origins | {key: value for key, value in header.file.keys if key not in origins}
