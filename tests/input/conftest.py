import pytest

from itl_dist.pipeline.data import Data
from itl_dist.training.context import Monitor


class Listener(Monitor):
    def __init__(self):
        self.lines, self.notices = [], []

    def inform(self, text):
        self.lines.append(text)

    def notice(self, text):
        self.notices.append(text)


@pytest.fixture
def heard():
    return Listener()


@pytest.fixture
def read(tmp_path, heard):
    """Read some text or bytes as a file, or a path, into lists by column."""

    def read(content, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "data.csv"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with Data(source=str(path), **options).open(heard) as source:
            return source.reader(0, source.rows, source.columns)().to_pydict()

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Let a few dozen rows span several blocks."""
    monkeypatch.setattr("itl_dist.tables.csv.text.BLOCK_BYTES", 256)
