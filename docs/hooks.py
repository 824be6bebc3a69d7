"""MkDocs hooks: the page of commands, and the files outside docs/ that pages link to."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
COMMANDS = "<!-- The help of each command is inserted here. -->"


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the changelog, and the example configs as text that a browser will show."""
    files.append(File.generated(config, "CHANGELOG.md", abs_src_path=str(ROOT / "CHANGELOG.md")))
    for path in [*ROOT.glob("configs/*.yaml"), *ROOT.glob("flows/*.yaml")]:
        name = f"{path.relative_to(ROOT).as_posix()}.txt"
        files.append(File.generated(config, name, abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Insert the commands' help, and point links at the files that `on_files` added."""
    if COMMANDS in markdown:
        typer = [sys.executable, "-m", "typer", "itl_dist.cli.main", "utils", "docs", "--name=itl"]
        help_text = subprocess.check_output(typer, text=True)
        markdown = markdown.replace(COMMANDS, help_text[help_text.index("\n## ") :])
    markdown = re.sub(r"\]\(\.\./([^)]+\.yaml)\)", r"](\1.txt)", markdown)
    return markdown.replace("../CHANGELOG.md", "CHANGELOG.md")
