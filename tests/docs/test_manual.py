"""The manual's examples run, its links lead somewhere, and its reference matches the code."""

import inspect
import re
from pathlib import Path

import pytest
from typer.main import get_command

import itl_dist
from itl_dist import reports
from itl_dist.cli.main import app
from itl_dist.estimators import ESTIMATORS
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.config.section import Section

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
CLASSES = [*ESTIMATORS.values(), itl_dist.InfiniteForecaster]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def section(title):
    return (
        (ROOT / "docs/reference/reference.md")
        .read_text()
        .split(f"\n## {title}\n")[1]
        .split("\n## ")[0]
    )


def rows(title):
    """The cells of a section's tables, by each name in their first column."""
    lines = [line.split(" | ") for line in section(title).splitlines() if line.startswith("| `")]
    return {
        name: cells[1:]
        for cells in lines
        for name in re.findall(r"`([^`(]+)", cells[0])
        if name != ", "
    }


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_settings_and_their_defaults():
    found = {name: repr(it) for cls in CLASSES for name, it in cls().get_params().items()}
    listed = {
        name: cells[0].strip("`").replace('"', "'") for name, cells in rows("Settings").items()
    }
    assert listed == found


def test_methods_and_their_arguments():
    text = section("Methods")
    for cls in CLASSES:
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if not name.startswith(("_", "set_")) and method.__module__.startswith("itl_dist"):
                calls = re.findall(rf"`{name}\((.*?)\)`", text)
                listed = [re.findall(r"(?:^|, )(\w+)", call) for call in calls]
                assert list(inspect.signature(method).parameters)[1:] in listed, name


def test_public_names():
    assert set(rows("Names")) == {*itl_dist.__all__, *reports.__all__}


def test_commands_and_their_flags():
    def flags(command, path):
        if hasattr(command, "commands"):
            each = (flags(it, f"{path} {name}") for name, it in command.commands.items())
            return {name: found for part in each for name, found in part.items()}
        return {path: {it for option in command.params for it in option.opts if it[0] == "-"}}

    table, listed = rows("Commands"), {}
    groups = {
        name: set(re.findall(r"--[\w-]+", " ".join(table.pop(name))))
        for name in ("CLUSTER", "READING")
    }
    for usage, cells in table.items():
        own = set(re.findall(r"--[\w-]+", cells[0]))
        listed[re.match(r"[a-z ]+", usage)[0].strip()] = own.union(
            *(it for name, it in groups.items() if name in cells[0])
        )
    assert listed == flags(get_command(app), "itl")


def test_config_keys():
    sections = {cls.__name__.lower(): cls for cls in Section.__subclasses__()}
    table = rows("Config")
    assert set(table) == set(Config.model_fields)
    for name in table.keys() & sections.keys():
        assert set(re.findall(r"`(\w+)`", table[name][0])) == set(sections[name].model_fields)
