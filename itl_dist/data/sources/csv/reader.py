"""Stream text files into the staging folder, with one form for each column across all of them."""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist._util.threads import thread_count
from itl_dist.data.sources.csv.forms import Ambiguous, Blank
from itl_dist.data.sources.csv.inference import Inference
from itl_dist.data.sources.csv.layout import Layout
from itl_dist.data.sources.csv.messages import describe, fault
from itl_dist.data.sources.csv.parts import CsvFile, Part, refuse_total
from itl_dist.data.sources.csv.text import Text, TextChunk
from itl_dist.data.sources.formats import Format, Input
from itl_dist.data.sources.hive import in_wanted_folders, key_values
from itl_dist.data.sources.listing import File, fingerprint
from itl_dist.data.sources.request import Dialect, ReadRequest, as_written
from itl_dist.data.sources.staged import StagedSource, staging_folder
from itl_dist.data.spelling import match_names

MAX_THREADS = 8


def stage_csv(given: Input) -> StagedSource:
    """The rows of the files, written to a staging folder. Tells the monitor how they were read."""
    files, dialect, request, monitor = given.files, given.dialect, given.request, given.monitor
    monitor.stage("Reading the CSV")
    if request.where is not None:
        files = _in_wanted_folders(files, dialect, request)
    folder = given.cleanup.enter_context(staging_folder(given.staging))
    layouts: list[Layout] = []
    for file in files:
        expected = [*request.names, *(layouts[0].names if layouts else ())]
        if layout := Layout.detect(file, dialect, list(filter(None, expected))):
            layouts.append(layout)
            dialect = replace(dialect, separator=layout.separator)
    if not layouts:
        raise InputError(f"{files[0].name} is empty: the data has no rows")
    csv_files, names = _csv_files(layouts, dialect, request, monitor)
    reading = Reading(csv_files, Inference(dialect, layouts[0].separator, request), folder)
    reading.run()
    digest = fingerprint(files, dialect, request.names, dict(request.types))
    source = reading.source(names, request.target, digest)
    parts = list(reading.parts.values())
    describe(layouts, reading.inference, reading.encodings, parts, monitor)
    return source


CSV = Format(lambda given: True, stage_csv, is_text=True)


def _in_wanted_folders(
    files: Sequence[File], dialect: Dialect, request: ReadRequest
) -> Sequence[File]:
    """The files whose hive keys may pass the filter."""
    filled = [file for file in files if file.size]
    # Text with digits may yet be read as numbers or dates, which compare in another way.
    keys = {
        name: values
        for name, values in key_values(filled).items()
        if values[None].type != pa.string() or not re.search(r"\d", "".join(filter(None, values)))
    }
    if keys and (layout := Layout.detect(filled[0], dialect, request.names)):
        return in_wanted_folders(filled, keys, layout.names, request)
    return files


def _csv_files(
    layouts: Sequence[Layout], dialect: Dialect, request: ReadRequest, monitor: Monitor
) -> tuple[list[CsvFile], list[str]]:
    """Match every file's columns to the same names, and list them, read or not."""
    places = [_places(layout, request) for layout in layouts]
    present = list(places[0])
    for own in places[1:]:
        matched = set(match_names(list(own), present).values())
        present += [name for name in own if name not in matched]
    names = request.rename(present, monitor)
    named = set(replace(request, kept=()).names)
    named.update(names[header] for header in request.tested(present).values())
    wanted = [
        (header, name) for header, name in names.items() if not request.fitted or name in named
    ]
    wanted += [
        (header, as_written(name)) for name, header in match_names(present, request.kept).items()
    ]
    csv_files = []
    for layout, own in zip(layouts, places, strict=True):
        found = match_names(list(own), present)
        for header, name in wanted:
            if header not in found and name not in request.spare:
                raise InputError(
                    f"no column {header!r} in {layout.file.name}, but other files have it"
                )
        at = {name: own[found[header]] if header in found else None for header, name in wanted}
        positions = {name: place for name, place in at.items() if isinstance(place, int)}
        constants = {name: place for name, place in at.items() if not isinstance(place, int)}
        csv_files.append(
            CsvFile(layout, positions, constants, frozenset(dialect.missing), request.target)
        )
    if not request.fitted and _is_index(layouts[0].names[0]) and "Unnamed: 0" not in present:
        monitor.notice("the first column has no name, and is ignored as a saved index")
    return csv_files, list(dict.fromkeys([*names.values(), *(name for _, name in wanted)]))


def _is_index(name: str) -> bool:
    return not name or bool(re.fullmatch(r"Unnamed: \d+(\.\d+)?", name))


def _places(layout: Layout, request: ReadRequest) -> dict[str, int | str | None]:
    """Each column's position, or the value that the file's folder gives it.

    A column with no name goes by the one that pandas would give it, if that is asked for.
    """
    places: dict[str, int | str | None] = {}
    indexes = len(list(itertools.takewhile(_is_index, layout.names)))
    for j, name in enumerate(layout.names):
        if (name and j >= indexes) or (name or f"Unnamed: {j}") in request.names:
            places[name or f"Unnamed: {j}"] = j
    return places | {key: value for key, value in layout.file.keys if key not in places}


@dataclass
class Reading:
    """The state of a read. Chunks staged under forms that later rows rule out are staged again."""

    csv_files: list[CsvFile]
    inference: Inference
    folder: str
    parts: dict[tuple[int, int], Part] = field(default_factory=dict)
    encodings: set[str] = field(default_factory=set)

    def run(self) -> None:
        """Stage every chunk."""
        forms, threads = self.inference.forms, min(thread_count(None), MAX_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            while True:
                running: deque[tuple[tuple[int, int], TextChunk, Future[Part | list[str]]]] = (
                    deque()
                )
                for key, chunk in self._pending():
                    job = pool.submit(
                        self.csv_files[key[0]].stage, chunk, dict(forms), self._path(key)
                    )
                    running.append((key, chunk, job))
                    if len(running) > 2 * threads:
                        self._collect(*running.popleft())
                while running:
                    self._collect(*running.popleft())
                self._refuse_ambiguous()
                if all(part.holds_for(forms) for part in self.parts.values()):
                    break
        by_file: dict[int, list[Part]] = {}
        for (number, _), part in self.parts.items():
            by_file.setdefault(number, []).append(part)
        for parts in by_file.values():
            refuse_total(parts)

    def source(self, names: Sequence[str], target: str | None, digest: str) -> StagedSource:
        """The staged rows. A target of whole numbers has integers, as class labels do."""
        types = dict.fromkeys(names, pa.null())
        for part in self.parts.values():
            types |= {
                column.name: column.type for column in part.schema if column.type != pa.null()
            }
        parts = self.parts.values()
        if target in types and types[target] == pa.float64():
            whole = all(part.whole for part in parts)
            types[target] = pa.int64() if whole else pa.float64()
        for name, form in self.inference.forms.items():
            # As a category, an input that had no values will take whatever it later holds.
            if isinstance(form, Blank) and name not in self.inference.request.names:
                types[name] = pa.string()
        paths, sizes = map(self._path, self.parts), (part.rows for part in parts)
        return StagedSource(tuple(paths), tuple(sizes), pa.schema(types), digest)

    def _path(self, key: tuple[int, int]) -> str:
        return "{}/{}-{}.arrow".format(self.folder, *key)

    def _pending(self) -> Iterator[tuple[tuple[int, int], TextChunk]]:
        """The chunks that are not yet staged under the current forms, by file and number."""
        for number, csv_file in enumerate(self.csv_files):
            text = Text(csv_file.layout.file, csv_file.layout.encoding)
            for count, chunk in enumerate(csv_file.layout.chunks(text)):
                if not self.inference.forms:
                    self._start(csv_file.cells(chunk)[0])
                part = self.parts.get((number, count))
                if part is None or not part.holds_for(self.inference.forms):
                    yield (number, count), chunk
            csv_file.layout.file.guarded(lambda: None)
            self.encodings.add(text.encoding or "utf-8")

    def _start(self, cells: dict[str, pa.Array]) -> None:
        kept = set(map(as_written, self.inference.request.kept))
        self.inference.start({name: column for name, column in cells.items() if name not in kept})

    def _collect(
        self, key: tuple[int, int], chunk: TextChunk, job: "Future[Part | list[str]]"
    ) -> None:
        csv_file, forms, outcome = self.csv_files[key[0]], self.inference.forms, job.result()
        while not isinstance(outcome, Part):
            cells, _ = csv_file.cells(chunk)
            for name in outcome:
                if (value := self.inference.revise(name, cells[name])) is not None:
                    place = csv_file.place(chunk, name, value)
                    raise InputError(f"{place}: {fault(self.inference, name, value)}")
            outcome = csv_file.stage(chunk, dict(forms), self._path(key))
        self.parts[key] = outcome

    def _refuse_ambiguous(self) -> None:
        for name, form in list(self.inference.forms.items()):
            if isinstance(form, Ambiguous) and not self.inference.read_as_text(name):
                file = self.csv_files[0].layout.file.name
                place = file if len(self.csv_files) == 1 else f"{file} and the other files"
                raise InputError(f"{place}: {form.example!r} in column {name!r} {form.question}")
