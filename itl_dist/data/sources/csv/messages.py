"""Tell the user how text files were read, and why a cell was refused."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from itl_dist._util.progress import Monitor
from itl_dist.data.columns import listing
from itl_dist.data.sources.csv.forms import Blank, Categories, Form, Numbers
from itl_dist.data.sources.csv.inference import Inference
from itl_dist.data.sources.csv.layout import Layout
from itl_dist.data.sources.csv.parts import Part


def describe(
    layouts: Sequence[Layout],
    inference: Inference,
    encodings: Iterable[str],
    parts: Sequence[Part],
    monitor: Monitor,
) -> None:
    """Report the dialect and each column's form, and give notice of what was left out."""
    rows, spare = sum(part.rows for part in parts), inference.request.spare
    forms = {name: form for name, form in inference.forms.items() if name not in spare}
    marks = {form.decimal for form in forms.values() if isinstance(form, Numbers)}
    monitor.inform(
        f"Read {rows:,} rows as CSV: separator {layouts[0].separator!r}, decimal mark "
        f"{' and '.join(map(repr, sorted(filter(None, marks)) or ['.']))}, "
        f"{' and '.join(sorted(encodings))}, header on line {layouts[0].header_line}"
    )
    groups: dict[str, list[str]] = {}
    for name, form in forms.items():
        groups.setdefault("numbers" if isinstance(form, Numbers) else form.name, []).append(name)
    for kind, names in groups.items():
        monitor.inform(f"  {kind}: {listing(names, 12)}")
    if titled := next((layout for layout in layouts if layout.titled), None):
        monitor.notice(
            f"{titled.file.name}: the text above the header on line {titled.header_line} is ignored"
        )
    if empty := sum(part.empty_rows for part in parts):
        monitor.notice(f"rows that hold nothing but separators are ignored: {empty:,} of them")
    if rows and not inference.fitted:
        for text in _choices(inference, forms):
            monitor.notice(text)


def _choices(inference: Inference, forms: Mapping[str, Form]) -> Iterator[str]:
    """Readings that are likely but not sure, each with the option that would change it."""
    if blank := [repr(name) for name, form in forms.items() if isinstance(form, Blank)]:
        yield f"no values are in column {listing(blank)}"
    for name in (name for name, form in forms.items() if isinstance(form, Categories)):
        if code := inference.codes.get(name):
            yield (
                f"column {name!r} holds codes such as {code!r}, which are read as categories: "
                f"if they are amounts, give --type {name + '=number'!r}"
            )
        if word := inference.unclear.get(name):
            yield (
                f"column {name!r} holds {word!r}, which is read as a category: "
                f"if it means missing, give --missing {word!r}"
            )


def fault(inference: Inference, name: str, value: str) -> str:
    """What is wrong with a cell that its column's form refuses, and what to do about it."""
    form, shown = inference.forms[name], repr(value if len(value) <= 60 else value[:57] + "...")
    infinite = value.lower().lstrip("+-") in ("inf", "infinity")
    decorated = isinstance(form, Numbers) and any(map(str.isdigit, value))
    advice = "write it as a plain number" if decorated else "mend it"
    if form.name.startswith("dates"):
        advice = "write it like the others, or all as 2024-01-31 14:30 with any zone as +01:00"
    advice += f", or give --missing {shown} if it means missing"
    if name not in inference.kinds and not inference.fitted:
        advice += f", or --type {name + '=category'!r} if the column holds labels"
    wrong = "infinite" if infinite else "not one"
    return f"column {name!r} holds {form.name}, but {shown} is {wrong}: {advice}"
