"""Make messages safe to show, whatever values from users' data they quote."""

import io
import re
import sys
from typing import IO, Any

# Control characters, line separators, and the marks that reorder the text after them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text on one line, with escapes such as ``\\x1b`` for what a terminal would act on."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(message: str, most: int = 800) -> str:
    """A message of about ``most`` characters at most. Its start and its end are kept."""
    if len(message) <= most:
        return message
    return f"{message[: most // 2]} ... {message[-most // 2 :]}"


def standard_output() -> IO[bytes]:
    """Where to write a table. A pipe gets its exact bytes, and a terminal `printable` lines."""
    return _Terminal() if sys.stdout.isatty() else sys.stdout.buffer


class _Terminal(io.BytesIO):
    def write(self, data: Any) -> int:
        lines = bytes(data).decode(errors="backslashreplace").split("\n")
        print(*map(printable, lines), sep="\n", end="", flush=True)
        return len(data)
