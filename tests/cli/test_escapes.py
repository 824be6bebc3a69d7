"""What a terminal would act on in users' values is printed as text."""

import io
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from itl_dist import InfiniteQuantileRegressor
from itl_dist._util.notices import Notice
from itl_dist.cli.display import PlainConsole, progress_bars
from itl_dist.cli.models import show_table
from itl_dist.data.writers.tables import write_tables
from itl_dist.storage.models import load_model
from itl_dist.storage.registry.layout import Verdict, Version
from itl_dist.storage.registry.versions import Registry
from tests.fixtures.project import CHEAP, sales

VALUE = "é\x1b[2J\x9b\u202e[/b]"
SHOWN = r"é\x1b[2J\x9b\u202e[/b]"


def test_a_table_shows_its_names_and_cells_as_text():
    console = PlainConsole(file=io.StringIO(), width=200)
    show_table([{VALUE: f"{VALUE}\nforged"}], console)
    assert console.file.getvalue().split() == [SHOWN, rf"{SHOWN}\nforged"]


def test_stages_and_notices_are_text_and_are_cut_short(capsys):
    with progress_bars() as monitor:
        monitor.stage(VALUE)
        monitor.notice(Notice("odd", "{column}", VALUE + "x" * 10**6))
    log = capsys.readouterr().err
    assert log.count(SHOWN) == 2
    assert len(log) < 1000


def test_an_error_is_text_and_is_cut_short(itl, tmp_path):
    (tmp_path / "c.yaml").write_text(f'? "\\e[2J{"x" * 10**4}"\n: 1')
    message = itl(f"run {tmp_path}/c.yaml", fails=True)[1]
    assert message.startswith(r"error: \x1b[2Jx")
    assert message.endswith("no such key")
    assert len(message) < 2100


def test_a_verdict_is_text(itl, tmp_path):
    rows = sales(50)
    InfiniteQuantileRegressor(**CHEAP).fit(rows[["price"]], rows["units"]).save(tmp_path / "m")
    registry = Registry.at(tmp_path / "registry")
    version = Version(created=datetime.now(UTC), verdict=Verdict(reasons=[VALUE], notes=[VALUE]))
    registry.commit(registry.write(load_model(tmp_path / "m"), version, {}))
    assert itl(f"models list {registry}")[0].count(SHOWN) == 1
    assert itl(f"models show {registry}")[0].count(SHOWN) == 2


@pytest.mark.parametrize(("terminal", "expected"), [(True, SHOWN), (False, VALUE)])
def test_rows_are_text_on_a_terminal_and_exact_in_a_pipe(capsys, monkeypatch, terminal, expected):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    write_tables([pa.table({"store": [VALUE]})], None)
    assert capsys.readouterr().out.replace('"', "") == f"store\n{expected}\n"
