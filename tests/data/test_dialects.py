"""A table written by the standard library in a random dialect is read back as it was."""

import csv
import gzip
import io
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from itl_dist.data.sources.csv.text import parse_regular

LABELS = ["north", "Zürich", "a, b", "x;y|z", 'the "inn"', "two\nlines", "NA", "None", "5€ off"]
DATES = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %I:%M %p",
    "%d %b %Y %H:%M",
    "%B %d, %Y %I:%M:%S %p",
]


def random_table(rng, rows):
    def some(draw):
        return [None if rng.random() < 0.15 else draw() for _ in range(rows)]

    def moment():
        return datetime(2020, 1, 1) + timedelta(minutes=rng.randrange(10**6))

    table = {
        "price": some(lambda: round(rng.uniform(-2e6, 2e6) / rng.choice([1, 1e3, 1e6]), 2)),
        "count": [rng.randrange(-50, 50_000) for _ in range(rows)],
        "place name": some(lambda: rng.choice(LABELS)),
        "code": some(lambda: f"{rng.randrange(150):03}"),
        "open": some(lambda: rng.random() < 0.5),
        "day": some(moment),
        "instant": some(lambda: moment().replace(tzinfo=UTC)),
    }
    # What settles a column's reading comes last, where a reader that samples would miss it.
    last = 12.5, 1, "north", "007", True, datetime(2021, 3, 25), moment().replace(tzinfo=UTC)
    columns = [(name, [*table[name], value]) for name, value in zip(table, last, strict=True)]
    return dict(rng.sample(columns, len(columns)))


def random_spelling(rng):
    decimal, group = rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0")])
    date, truths = rng.choice(DATES), rng.choice([("false", "true"), ("FALSE", "True")])
    missing = rng.choice(["", "NA", "NULL", "#N/A", "?", "NaN", "-"])

    def spell(name, value):
        if value is None:
            return "" if name in ("place name", "code") else missing
        if isinstance(value, bool):
            return truths[value]
        if isinstance(value, int | float):
            return f"{value:,}".translate({ord(","): group, ord("."): decimal})
        if name == "instant":
            return value.astimezone(
                timezone(timedelta(minutes=rng.choice([0, 330, -240])))
            ).isoformat()
        return value.strftime(date) if name == "day" else value

    return spell


def saved(table, rng):
    spell = random_spelling(rng)
    rows = [list(table)]
    rows += [list(map(spell, table, row)) for row in zip(*table.values(), strict=True)]
    if rng.random() < 0.3:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if rng.random() < 0.3:
        rows = [[str(k - 1) if k else "", *row] for k, row in enumerate(rows)]
    if rng.random() < 0.3:
        header_too = rng.random() < 0.5
        rows = [[*row, ""] if k or header_too else row for k, row in enumerate(rows)]
    for _ in range(rng.randrange(3)):
        rows.insert(rng.randint(1, len(rows)), rng.choice([[], [""] * len(rows[-1])]))
    if rng.random() < 0.3:
        rows = [["Sales, by day"], [], *rows]
    newline, lines = rng.choice(["\n", "\r\n", "\r"]), []
    style = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([0, csv.QUOTE_ALL])}
    for row in rows:
        csv.writer(line := io.StringIO(), **style).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    text = newline.join(lines) + rng.choice(["", newline])
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
    return gzip.compress(data) if rng.random() < 0.3 else data


@pytest.mark.parametrize("seed", range(100))
def test_any_dialect_reads_back(seed, read, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(
        "itl_dist.data.sources.csv.batches.BATCH_CHARS", rng.choice([400, 1000, 2**20])
    )
    table = random_table(rng, rng.choice([2, 12, 30]))
    found = read(saved(table, rng), target=rng.choice([None, "price"]))
    assert list(found) == list(table)
    assert found == table


def test_arrow_parses_only_text_on_which_the_standard_library_agrees():
    rng, parsed = random.Random(0), 0
    for _ in range(3000):
        text = "".join(
            rng.choices(["a", "b", ",", ",", '"', '"x"', "\n", ' "'], k=rng.randrange(9))
        )
        if (columns := parse_regular(text, ",", 2)) is not None:
            rows = filter(None, csv.reader(io.StringIO(text), strict=True, skipinitialspace=True))
            found = zip(*(column.fill_null("").to_pylist() for column in columns), strict=True)
            assert list(map(list, found)) == list(rows), text
            parsed += 1
    assert parsed > 100
