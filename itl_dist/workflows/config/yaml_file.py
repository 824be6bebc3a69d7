"""Read a YAML file of settings with ruamel.yaml, within a limit on its size."""

import functools
import re
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from itl_dist._util.errors import InputError

MAX_BYTES = 2**20

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.(0|\d*[1-9]))?")


class _Constructor(SafeConstructor):
    """Keeps ``010``, ``1.10`` and dates as the text that was typed, since they may name columns.

    A setting that wants a number converts the text itself.
    """

    def construct_as_typed(self, node: ScalarNode) -> bool | float | str:
        text = self.construct_scalar(node)
        if _PLAIN_NUMBER.fullmatch(text):
            return float(text) if "." in text else int(text)
        return {"true": True, "false": False}.get(text.lower(), text)

    def construct_document(self, node: Node) -> Any:
        _check_nodes(node)
        return super().construct_document(node)


for _tag in ("bool", "int", "float", "timestamp"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_as_typed)


def _check_nodes(root: Node) -> None:
    """Refuse aliases that expand past the limit, and repeated keys. Each node is visited once."""

    @functools.cache
    def expanded_size(node: Node) -> int:
        if isinstance(node, ScalarNode):
            return max(len(node.value), 1)
        children = node.value
        if isinstance(node, MappingNode):
            children, seen = chain(*node.value), set()
            # ruamel.yaml lets a repeated key pass in a mapping that has a merge (<<).
            for key in (key for key, _ in node.value if isinstance(key, ScalarNode)):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        if (size := 1 + sum(map(expanded_size, children))) > MAX_BYTES:
            problem = "its aliases expand to over 1 MB, too large for a config"
            raise MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return size

    expanded_size(root)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a UTF-8 or UTF-16 file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a config: is it the data?")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        values = yaml.load(data)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        if "\N{NO-BREAK SPACE}".encode() in data:
            problem += "; the file holds no-break spaces, which YAML does not count as spaces"
        raise InputError(f"{path}{line}: {problem}") from None
    except YAMLError:
        raise InputError(f"{path} is not plain text in UTF-8: save it as that") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a config") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold keys such as data, model and registry")
    return values
