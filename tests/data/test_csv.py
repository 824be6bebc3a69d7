"""What text files are read as, and the line that each fault gets."""

import bz2
import gzip
import re
from datetime import datetime

import pyarrow as pa
import pytest

from itl_dist._util.errors import InputError
from itl_dist.workflows.config.data import Data

pytestmark = pytest.mark.usefixtures("small_blocks")

MANY = "a,b\n" + "".join(f"{k + 1},x{k % 3}\n" for k in range(200))
"""Lines 1 to 201."""


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a,b\n1,2,\n3,4,\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ("a,b,\n1,2\n3,4\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ("a,b\n1,2\n  \n,\n,,,\n3,4", {}, {"a": [1, 3], "b": [2, 4]}),
        ("sep=;\na;b\n1,5;2\n", {}, {"a": [1.5], "b": [2]}),
        ("# by: me\n# on: Monday\na,b\n1,2\n", {}, {"a": [1], "b": [2]}),
        ("Report,,\n,,\na,b,c\n1,2,3\n", {}, {"a": [1], "b": [2], "c": [3]}),
        ("Unnamed: 0,a\n0,5\n", {}, {"a": [5]}),
        ('a, b\n1, "x, y"\n2, z\n', {}, {"a": [1, 2], "b": ["x, y", "z"]}),
        ('a,b\n1,5" nail\n2,z\n', {}, {"a": [1, 2], "b": ['5" nail', "z"]}),
        ("a,b\n1,x;y\n2,y;z\n", {}, {"a": [1, 2], "b": ["x;y", "y;z"]}),
        ("kg, net;eur, net\n1,5;2,5\n", {}, {"kg, net": [1.5], "eur, net": [2.5]}),
        ("a;b\n1.234;2,5\n", {}, {"a": [1234], "b": [2.5]}),
        ("a;b\n1.234;2\n", {"decimal": "."}, {"a": [1.234], "b": [2]}),
        ('a\n"1,23,456.5"\n−2\n1e3\n', {}, {"a": [123456.5, -2, 1000]}),
        ('a\n1\n""\n3\n', {}, {"a": [1, None, 3]}),
        (
            "a,b\n01,NA\n2,None\n3,N/A\n4,EU\n",
            {},
            {"a": ["01", "2", "3", "4"], "b": ["NA", "None", None, "EU"]},
        ),
        (
            "a,b\n01,1\n2,2\n",
            {"types": {"a": "number", "b": "category"}},
            {"a": [1, 2], "b": ["1", "2"]},
        ),
        ("a,b\n-999.0,x\n2,NA\n", {"missing": [-999, "NA"]}, {"a": [None, 2], "b": ["x", None]}),
        (
            "a,y\ntrue,True\nFALSE,False\n",
            {"target": "y"},
            {"a": [True, False], "y": ["True", "False"]},
        ),
        ("a\nyes\nNO\nNA\n", {}, {"a": ["yes", "NO", None]}),
        ("a,b\n1,café".encode("cp1252"), {}, {"a": [1], "b": ["café"]}),
        ("a,b\n1,£5 off".encode("cp1252"), {}, {"a": [1], "b": ["£5 off"]}),
        ("a;b\n1\xa0234,5;5€ off\n", {}, {"a": [1234.5], "b": ["5€ off"]}),
        ("a,b\n1,é\n".encode("utf-16-be"), {}, {"a": [1], "b": ["é"]}),
        ("a,b\n1,é\n".encode("utf-16-le"), {}, {"a": [1], "b": ["é"]}),
        ("a,b\n1,é\n".encode("utf-32"), {}, {"a": [1], "b": ["é"]}),
        ('"a",b\n1,é\n'.encode("utf-8-sig"), {"encoding": "utf-8"}, {"a": [1], "b": ["é"]}),
        ('"a" , "b"\n"x, y"  ,  "" \n"z" , 1\n', {}, {"a": ["x, y", "z"], "b": [None, 1]}),
        (f"a,b\n{2**62 + 1},{2**62 + 1}\n1,0.5\n", {}, {"a": [2**62 + 1, 1], "b": [2**62, 0.5]}),
        ("a,b\r\n1,2\r\n\x1a", {}, {"a": [1], "b": [2]}),
        ("a\n1 Sept 2024\n2-JAN-49\n", {}, {"a": [datetime(2024, 9, 1), datetime(2049, 1, 2)]}),
        ("a\n31.12.9999\n", {}, {"a": [datetime(9999, 12, 31)]}),
        (pa.compress(b"a\n1\n", "zstd", asbytes=True), {}, {"a": [1]}),
        ("a,b\n1,x\0\0\0\n2,y\x1fz\n", {}, {"a": [1, 2], "b": ["x", "y\x1fz"]}),
        (bz2.compress(b"a\n1\n", 1), {}, {"a": [1]}),
        ("Sales,2024\na,b\n1,2\n", {"target": "b"}, {"a": [1], "b": [2]}),
        ("a,Unnamed: 1\n1,5\n", {}, {"a": [1], "Unnamed: 1": [5]}),
        ("a,b\nF,9:30\nF,\n", {}, {"a": ["F", "F"], "b": [34200, None]}),
        ("a\ncafe\u0301\ncafé\n", {}, {"a": ["café", "café"]}),
        ("a\n01/02/24\n", {"date_order": "dmy"}, {"a": [datetime(2024, 2, 1)]}),
        ("a\n01/01/2024\n", {}, {"a": [datetime(2024, 1, 1)]}),
        ("a\n1/31/99 12:05 AM\n", {}, {"a": [datetime(1999, 1, 31, 0, 5)]}),
        ("a,b\n1,Київ\n".encode("cp1251"), {"encoding": "cp1251"}, {"a": [1], "b": ["Київ"]}),
        ("junk\n2023,2024\n1,2\n", {"header_line": 2}, {"2023": [1], "2024": [2]}),
        (
            " Y ,id\n1,1\n2,2\n3,x\n",
            {"target": "y", "drop": ["ID"]},
            {"y": [1, 2, 3], "ID": ["1", "2", "x"]},
        ),
        ("a,b\nx,1\ny,2\nTotal,7\n", {}, {"a": ["x", "y", "Total"], "b": [1, 2, 7]}),
    ],
)
def test_reads(read, content, options, expected):
    assert read(content, **options) == expected


@pytest.mark.parametrize(
    ("late", "first", "last"),
    [("1.5,x", 1, 1.5), ("NA,x", 1, None), ("007,x", "1", "007"), ('"1,5",x', 1, 1.5)],
)
def test_a_late_value_decides_the_whole_column(read, late, first, last):
    values = read(MANY + late)["a"]
    assert (len(values), values[0], values[-1]) == (201, first, last)


def test_a_column_may_start_late(read):
    found = read("a,b,c,d\n" + "1,,NA,02/03/2024\n" * 100 + "2,2.5,EU,25/03/2024\n")
    assert [found[name][0] for name in "bcd"] == [None, "NA", datetime(2024, 3, 2)]
    assert [found[name][-1] for name in "bc"] == [2.5, "EU"]


def test_windows_text_may_start_late(read):
    assert read((MANY + "5,café\n").encode("cp1252"))["b"][-1] == "café"


def test_text_beyond_the_sample_is_utf8_unless_another_encoding_is_named(read, monkeypatch):
    monkeypatch.setattr("itl_dist.data.sources.csv.text.SAMPLE_BYTES", 100)
    assert read(MANY + "5,café\n")["b"][-1] == "café"
    windows = (MANY + "5,café\n").encode("cp1252")
    with pytest.raises(InputError, match=r"line 202: .*--encoding"):
        read(windows)
    assert read(windows, encoding="cp1252")["b"][-1] == "café"


@pytest.mark.parametrize("codec", ["gzip", "bz2", "zstd"])
def test_compressed_files_of_one_row(read, tmp_path, codec):
    for k in range(100, 140):
        with pa.output_stream(tmp_path / f"{k}.csv", codec) as file:
            file.write(f"id,x\n{k},{k % 20}\n".encode())
    assert read(tmp_path)["id"] == list(range(100, 140))


def test_a_long_identifier_stays_exact_wherever_it_comes(read):
    assert read(MANY + f"{2**62 + 1},x\n")["a"] == [*range(1, 201), 2**62 + 1]
    assert read(f"{MANY}{2**62},x\n{2**62 + 1},y\n", where=f"a = {2**62 + 1}")["b"] == ["y"]


def test_a_character_may_straddle_two_chunks(read):
    assert read("a,b\n" + "1,x\n" * (2**14 - 2) + "1,xé\n")["b"][-1] == "xé"


FAULTS = [
    ("a\n28.02.2023\n29.02.2023\n", r"line 3: .*'29.02.2023'"),
    (MANY + "oops,x\n", r"line 202: column 'a' holds numbers, but 'oops'.*--missing.*--type"),
    (MANY + "inf,x\n", r"line 202: .*'inf'.*finite number"),
    (MANY + "1e999,x\n", r"line 202: .*'1e999'"),
    (MANY + "0x1F,x\n", r"line 202: .*'0x1F'"),
    (MANY + "7", r"line 202: the header on line 1 has 2 cells, but the row has 1"),
    (MANY + "7,x,\n8,x\n", r"line 202: .*the row has 3"),
    (MANY.replace("\n", "\r") + '1,"x\ny"\r7,x,y', r"line 204: .*the row has 3"),
    (MANY + '7,"x\n8,y\n', r"line 202: a quote is never closed"),
    ("a,b\n1,2,3\n4,5,6\n", r"line 2: .*the row has 3"),
    ("a,b,a \n1,2,3\n", r"line 1: the column name 'a' is repeated"),
    ("a,,c\n1,,3\n1,x,3\n", r"line 3: column 2 holds 'x', but has no name"),
    ("1,2.5,x\n3,4.5,y\n", r"line 1: the header holds values such as '1'.*--header-line"),
    ("x,y,2.5\nx,z,4.5\n", r"line 1: the header holds values such as '2.5'"),
    ("a,b\nkg,m\n1,2\n3,4\n", r"line 2: column 'a' holds numbers, but 'kg'"),
    ("a,b\nx,1\ny,2\nTotal,3\n,\n", r"the last row holds the totals"),
    ("a,b\n$5,1\n$6.50,2\n", r"line 2: column 'a' holds numbers, but '\$5'"),
    ("a;b\n1,5;1\n2,5;1\n3.5;1\n", r"line 4: .* with a decimal comma, but '3.5'"),
    ("a;b\n1.234;1\n", r"'1.234' in column 'a' .*--decimal"),
    ('a,b\n"1,234",1\n', r"'1,234' in column 'a' .*--decimal"),
    ("a\n01/02/2024\n", r"'01/02/2024' in column 'a' .*--date-order dmy or --date-order mdy"),
    ("a\n" + "01/01/2024\n" * 50 + "01/02/2024\n", r"'01/02/2024' .*--date-order"),
    ("a\n13/01/2024\n01/13/2024\n", r"line 3: .*day first, but '01/13/2024'"),
    ("a\n2024-02-28\n2024-02-30\n", r"line 3: .*'2024-02-30'"),
    ("a\n2024-01-01 10:00Z\n2024-01-01 10:00\n", r"line 3: .*offsets from UTC"),
    ("a,b\n1,é\n".encode() + b"2,x\n" * 99 + b"3,\xe9\n", r"mixes UTF-8 and other text"),
    (MANY + '7,"x\n8,y\n9,"z\n', r"line 202: a quote is never closed"),
    ("born\n25/03/71\n25/03/55\n", r"line 3: .*'25/03/55'.*with the century"),
    (MANY.replace("x1", "1") + "Total,1\n", r"line 202: .*'Total'"),
    ("a,b\n" + "x,1\n" * 200 + "Total,200\n", r"the last row holds the totals"),
    (gzip.compress(MANY.encode())[:-20], r"is cut short or damaged"),
    (b"PK\x03\x04" + bytes(50), r"is a workbook.*export the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0" + bytes(50), r"is a workbook: export the sheet as CSV"),
    (bytes(range(256)), r"is neither text, Parquet nor zarr"),
    ('{"a": 1}\n', r"looks like JSON"),
    ("\n\n", r"is empty"),
]


@pytest.mark.parametrize(("content", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_fault_is_named_with_its_file(read, content, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read(content)


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="10,001 columns, and the limit is 10,000"):
        read(",".join(f"c{j}" for j in range(10_001)))
    monkeypatch.setattr("itl_dist.data.sources.csv.text.MAX_ROW_CHARS", 2**12)
    with pytest.raises(InputError, match="line 202: the row is longer than the limit"):
        read(MANY + "1," + "x" * 2**13)


def test_the_reading_is_reported(read, heard):
    read("Title\n;a;b;c\n0;1,5;é;25.01.2024\n;;;\n1;2;NA;\n".encode("cp1252"))
    assert heard.lines == [
        "Read 2 rows as CSV: separator ';', decimal mark ',', cp1252, header on line 2",
        "  numbers: a",
        "  categories: b",
        "  dates with the day first: c",
    ]
    pattern = "saved index.*text above the header.*nothing but separators.*--missing 'NA'"
    assert re.search(pattern, " ".join(heard.notices))


def test_files_of_a_folder_are_matched_by_name(read, tmp_path, heard):
    for shop, text in {
        "01": "a,b\n1,02/03/2024\n",
        "02": "B ,A\n25/03/2024,2.5\n",
        "03": "",
    }.items():
        (tmp_path / f"shop={shop}").mkdir()
        (tmp_path / f"shop={shop}" / "rows.csv").write_text(text)
    (tmp_path / "README.md").write_text("Notes")
    days = [datetime(2024, 3, 2), datetime(2024, 3, 25)]
    assert read(tmp_path) == {"a": [1, 2.5], "b": days, "shop": ["01", "02"]}
    assert "README.md" in heard.notices[0]
    (tmp_path / "shop=03" / "rows.csv").write_text("a,c\n1,2\n")
    with pytest.raises(InputError, match=r"no column 'c' in .*shop=01/rows.csv"):
        read(tmp_path / "*" / "*.csv")


def test_any_range_can_be_read_until_the_source_is_closed(tmp_path, heard):
    (path := tmp_path / "rows.csv").write_text(MANY)
    with Data(source=str(path), staging=str(tmp_path / "shared")).open(heard) as source:
        for start, stop in [(0, 0), (0, 1), (37, 155), (199, 200)]:
            reader = source.reader(start, stop, ["a"])
            assert reader()["a"].to_pylist() == list(range(start + 1, stop + 1))
    assert not list((tmp_path / "shared").iterdir())
    with pytest.raises(InputError, match=r"a worker cannot see .*--staging"):
        reader()


def test_the_fingerprint_follows_the_files_and_the_dialect(tmp_path, heard):
    def fingerprint(**options):
        with Data(source=str(path), **options).open(heard) as source:
            return source.fingerprint

    (path := tmp_path / "rows.csv").write_text("a,b\n1.234,2\n")
    first = fingerprint()
    assert first == fingerprint() != fingerprint(decimal=",")
    path.write_text("a,b\n1.234,22\n")
    assert fingerprint() != first
