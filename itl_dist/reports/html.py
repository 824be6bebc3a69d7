"""What the HTML pages share: their pictures, their templates, and how numbers are shown."""

import base64
import io
import math
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jinja2
from matplotlib import style
from matplotlib.figure import Figure

# Text stays text, so that the browser finds a font for any alphabet.
_STYLE = ["default", {"svg.fonttype": "none", "svg.hashsalt": "itl", "font.size": 9.5}]
_STYLING = threading.Lock()  # Matplotlib's style belongs to the whole process.


@dataclass(frozen=True)
class Picture:
    """An SVG image in base 64, and the words that stand for it."""

    description: str
    data: str


def picture(
    description: str, size: tuple[float, float], draw: Callable[..., None], *arguments: Any
) -> Picture:
    """What ``draw(axes, *arguments)`` draws, at a size in inches."""
    svg = io.BytesIO()
    with _STYLING, style.context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(size, layout="constrained")
        draw(figure.add_subplot(), *arguments)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Picture(description, base64.b64encode(svg.getvalue()).decode())


def template(name: str) -> jinja2.Template:
    """A template of this package, which escapes all that it is given."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("itl_dist.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = _shown
    return environment.get_template(name)


def _shown(value: Any) -> str:
    """A score or a setting as a reader wants it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
