"""The manual's examples run, and it covers the public names and config keys.

`make docs` checks the links and anchors of the pages in docs/.
"""

import re
from pathlib import Path
from typing import get_args

import pytest

import itl_dist
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.config.section import Section

ROOT = Path(__file__).parents[2]
TOP_PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
PAGES = [*TOP_PAGES, *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", TOP_PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_has_a_page():
    text = "".join(page.read_text() for page in (ROOT / "docs/reference/api").glob("*.md"))
    listed = re.findall(r"^::: itl_dist\.(\w+)$", text, re.MULTILINE)
    assert set(listed) == {*itl_dist.__all__, "reports"}


def test_every_config_key_is_listed():
    listed = {}
    for part in (ROOT / "docs/reference/config.md").read_text().split("\n## ")[1:]:
        first_cells = " ".join(re.findall(r"^\| (.*?) \|", part, re.MULTILINE))
        listed[part.split()[0]] = set(re.findall(r"`(\w+)`", first_cells))

    def keys(annotation):
        kinds = {annotation, *get_args(annotation)}
        return {key for it in Section.__subclasses__() if it in kinds for key in it.model_fields}

    assert listed == {name: keys(it.annotation) for name, it in Config.model_fields.items()}
