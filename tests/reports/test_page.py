import base64
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from itl_dist import InfiniteExpectileRegressor, InfiniteSVR, ItlError, ItlWarning
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Roles
from itl_dist.data.sources.memory import TableSource
from itl_dist.estimators.base import predictor_of
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.inference.draw import draw_rows
from itl_dist.workflows.report import write_report

PLAIN = {"kernel": "linear", "validation_fraction": 0, "n_jobs": 1}
EFFECTS = {r"Effect of price $\frac$", "Effect of <b>店</b>", "Effect of day"}
SHARED = {"Loss by level", "Convergence", "Column importance"}


class Page(HTMLParser):
    """The tags, links and texts of a page, and the texts in each of its pictures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts, self.pictures = set(), [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            texts = [it.text for it in svg.iterfind(".//{*}text")]
            self.pictures.setdefault(attributes["alt"], []).extend(texts)

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())

    def row(self, name, cells):
        return self.texts[self.texts.index(name) + 1 :][:cells]


def report(model, columns, location, **options):
    source = TableSource(pa.table(pd.concat(columns, axis=1)))
    scores = write_report(
        model._stored(), source, ThreadExecutor(1), Monitor(), str(location), **options
    )
    with fsspec.open(str(location), "rb") as file:
        return scores, Page(file.read().decode())


def pinball(answers, y, levels):
    miss = y.to_numpy()[:, None] - answers
    return (miss * (np.array(levels) - (miss < 0))).mean()


def test_a_quantile_page(quantiles, sales, tmp_path):
    X, y = sales
    current = type(quantiles)(**PLAIN).fit(X[["day"]], y)
    options = {"current": current._stored(), "notes": ["<i>held</i>"]}
    scores, page = report(quantiles, sales, tmp_path / "new" / "page.html", **options)
    levels = scores["levels"]
    losses = [pinball(it.predict(X, levels), y, levels) for it in (quantiles, current)]
    assert page.row("loss", 2) == [f"{loss:.4g}" for loss in losses]
    assert set(page.pictures) == SHARED | EFFECTS | {
        "Answers and targets",
        "Calibration",
        "Calibration by segment",
    }
    assert [it.name for it in (tmp_path / "new").iterdir()] == ["page.html"]

    assert not page.tags & {"script", "b", "i"}
    assert all(link.startswith("data:") for link in page.links)
    assert {*X.columns, *X.iloc[:, 1], "<i>held</i>"} <= set(page.texts)
    assert set(X.columns) <= set(page.pictures["Column importance"])
    assert y.name in page.pictures["Answers and targets"]
    shop = X.iloc[:, 1] == "a $^$"
    assert f"a $^$  ({shop.sum()})" in page.pictures["Calibration by segment"]
    expected = pinball(quantiles.predict(X[shop], levels), y[shop], levels)
    assert page.row("a $^$", 2) == [str(shop.sum()), f"{expected:.4g}"]


def test_a_classifier_has_cost_curves_and_no_rival_of_another_family(
    costs, quantiles, sales, s3_url
):
    X, y = sales
    with pytest.warns(ItlWarning, match="leaves out the current version"):
        _, page = report(costs, [X, y > 2], f"{s3_url}/page.html", current=quantiles._stored())
    assert set(page.pictures) == SHARED | EFFECTS | {"Rates by level"}
    assert {"sensitivity", "specificity"} <= set(page.pictures["Rates by level"])
    assert "current version" not in page.texts


def test_level_sets_have_their_share_against_the_level(level_sets, sales, tmp_path):
    _, page = report(level_sets, sales[:1], tmp_path / "page.html")
    assert {"share of rows outside", "outlier share"} <= set(page.pictures["Calibration"])


@pytest.mark.parametrize(
    ("family", "expected"),
    [(InfiniteExpectileRegressor, "Answers and targets"), (InfiniteSVR, "Rates by level")],
)
def test_one_row_with_nothing_but_a_target(family, expected, sales, tmp_path):
    X, y = sales[0].iloc[:, :1], sales[1]
    X = X.mask(X.index.to_series() % 50 == 0, axis=0)  # Or a gap would be read as the median.
    _, page = report(family(**PLAIN).fit(X, y), [X[:1] * np.nan, y[:1]], tmp_path / "page.html")
    assert expected in page.pictures
    assert page.row("(missing)", 1) == ["1"]


def test_a_folder_is_no_place_for_the_page(quantiles, sales, tmp_path):
    with pytest.raises(ItlError, match="is a folder"):
        report(quantiles, sales, tmp_path)


def test_the_sample_is_bounded_and_spans_all_blocks(quantiles, sales):
    X = sales[0].sample(300_000, replace=True, random_state=0)
    source = TableSource(pa.table(X.assign(y=np.arange(300_000.0))))
    roles = Roles(tuple(X.columns), "y")
    y = draw_rows(predictor_of(quantiles), source, roles, ThreadExecutor(1), 2000).rows.y
    assert len(set(y)) == 2000
    assert np.histogram(y[:1000], 4, (0, 300_000))[0].min() > 200


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, itl_dist.workflows.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
