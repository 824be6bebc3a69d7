"""Read a YAML file of settings, and refuse what YAML would misread in silence."""

import re
from pathlib import Path
from typing import Any

import yaml

from itl_dist._util.errors import InputError

MAX_BYTES = 2**20

_TAG = "tag:yaml.org,2002:"
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.(0|\d*[1-9]))?")


class _Loader(yaml.SafeLoader):
    """Keeps ``no``, ``on``, ``010``, ``1.10``, ``2:30`` and dates as the text that was typed.

    A setting that wants a boolean or a number converts the text itself.
    """

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        name = tag.removeprefix(_TAG)
        surprising = (
            name == "timestamp"
            or (name == "bool" and value.lower() not in ("true", "false"))
            or (name in ("int", "float") and not _PLAIN_NUMBER.fullmatch(value))
        )
        return f"{_TAG}str" if surprising else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a UTF-8 or UTF-16 file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a config: is it the data?")
    try:
        values = yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        if r"'\t'" in problem:
            problem = "there is a tab, and YAML allows only spaces"
        elif "\N{NO-BREAK SPACE}".encode() in data:
            problem += "; the file holds no-break spaces, which YAML does not count as spaces"
        raise InputError(f"{path}{line}: {problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not plain text in UTF-8: save it as that") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a config") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold keys such as data, model and registry")
    return values
