import csv
import datetime
import io

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itl_dist._util.errors import InputError
from itl_dist.data.writers.tables import check_output, write_tables


def test_csv_holds_no_formula(tmp_path):
    harmless = ["007", "-5", "+1,5", 'a "b", c', "two\nlines", "é", ""]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"]
    texts = harmless + formulas
    table = pa.table({"=name": pa.array(texts).dictionary_encode(), "q0.5": [-0.1] * len(texts)})
    assert write_tables([table[:3], table[3:]], str(tmp_path / "out.csv")) == len(texts)
    written = (tmp_path / "out.csv").read_text()
    assert written.startswith("'=name,q0.5\n")
    rows = list(csv.reader(io.StringIO(written)))[1:]
    assert rows == [[it, "-0.1"] for it in harmless + [f"'{it}" for it in formulas]]


def test_csv_has_quotes_only_if_a_spreadsheet_needs_them(tmp_path):
    out, day = tmp_path / "out.csv", datetime.date(2024, 1, 31)
    columns = {"shop": ["007"], "day": [day], "none": [None], "q": [float("nan")], "n": [2]}
    write_tables([pa.table(columns)], str(out))
    assert out.read_text() == "shop,day,none,q,n\n007,2024-01-31,,,2\n"
    write_tables([pa.table({"a;=1": ["b;=2"]})], str(out))
    assert out.read_text() == '"a;=1"\n"b;=2"\n'


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(place, name):
    def failing():
        yield pa.table({"q": [2.5]})
        raise InputError("late")

    location = f"{place}/new/{name}"
    write_tables([pa.table({"q": [1.5]})], location)
    with pytest.raises(InputError, match="late"):
        write_tables(failing(), location)
    fs, path = fsspec.url_to_fs(location, use_listings_cache=False)
    assert fs.find(path.rpartition("/")[0]) == [path]
    content = fs.cat_file(path)
    assert content == b"q\n1.5\n" or pq.read_table(io.BytesIO(content))["q"].to_pylist() == [1.5]


def test_no_input_is_overwritten_under_any_name(tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "a.csv").write_text("x\n1\n")
    (tmp_path / "link.csv").symlink_to(data / "a.csv")
    for out in (data / "a.csv", data / ".." / "data" / "a.csv", tmp_path / "link.csv"):
        for given in (data, data / "a.csv", data / "*.csv"):
            with pytest.raises(InputError, match="would overwrite the input"):
                check_output(str(out), [str(given)])
    with pytest.raises(InputError, match="lies inside the input"):
        check_output(str(data / "b.csv"), [str(data)])
