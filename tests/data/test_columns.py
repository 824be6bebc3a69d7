"""Columns mean the same whatever their storage and spelling."""

import pickle
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from itl_dist._util.errors import InputError
from itl_dist.data.columns import numbers
from itl_dist.data.counts import count_categories
from itl_dist.data.encoder import Encoder
from itl_dist.data.spelling import match_names, match_values
from itl_dist.training.sampling.column_notices import column_notices


def learn(**columns):
    table = pa.table(columns)
    return Encoder.learn(table, list(columns), count_categories(table, list(columns)))


def test_names_match_where_they_are_unambiguous():
    assert match_names([" Price", "x", "X"], ["price", "X", "y"]) == {"price": " Price", "X": "X"}
    assert match_names(["x"], ["x", "X"]) == {"x": "x"}
    assert match_names(["aB"], ["ab", "AB"]) == {}
    with pytest.raises(InputError, match="'ab' could be 'Ab' or 'AB'"):
        match_names(["Ab", "AB"], ["ab"])


@pytest.mark.parametrize(
    ("known", "values", "expected"),
    [
        (["North", "a b"], [" NORTH", "A\xa0b", "south"], [0, 1, None]),
        (["ab", "AB"], ["AB ", "Ab"], [1, None]),
        (["01", "2", "2.5"], ["1", "2.0", "2.50", "1E0"], [0, 1, 2, None]),
        (["01", "001"], ["1"], [None]),
        (["false", "true"], ["True", "0", "yes"], [1, 0, 1]),
        (["1", "2"], ["y"], [None]),
        (["9007199254740993"], ["9007199254740992"], [None]),
    ],
)
def test_values_match_where_they_are_unambiguous(known, values, expected):
    assert match_values(known, values) == expected


def test_encoding_matches_names_and_values_and_counts_the_rest():
    encoder = learn(shop=["A", "A", "b", " "], size=[1, 2, 3, 4])
    table = pa.table({"SIZE ": ["1", " 2 ", "NA", "4", "5"], "Shop": ["B ", "A", "c", "NA", None]})
    encoder.encode(table)
    X, unseen = pickle.loads(pickle.dumps(encoder)).encode(table)
    assert_array_equal(X, [[1, 1], [0, 2], [np.nan, np.nan], [np.nan, 4], [np.nan, 5]])
    assert unseen == {"shop": {"c": 1}}


@pytest.mark.parametrize("values", [[1, 0], [1.0, 0.0], [True, False], ["1.0", "0.0"]])
def test_a_category_matches_in_any_storage(values):
    encoder = learn(flag=pa.array([0, 0, 1]).dictionary_encode())
    for stored in (pa.array(values), pa.array(values).dictionary_encode()):
        assert_array_equal(encoder.encode(pa.table({"flag": stored}))[0], [[1], [0]])


@pytest.mark.parametrize("words", [["yes", "No", "YES", "NA"], ["T", "F", "T", None]])
def test_boolean_words_are_encoded_as_booleans_are(words):
    encoder, truths = learn(flag=words), [True, False, True, None]
    assert encoder.fields == learn(flag=truths).fields
    for values in (words, truths):
        assert_array_equal(encoder.encode(pa.table({"flag": values}))[0], [[1], [0], [1], [np.nan]])
    assert encoder.encode(pa.table({"flag": ["maybe"]}))[1] == {"flag": {"maybe": 1}}


def test_decimals_are_rounded_as_their_text_is():
    texts = [f"{k / 100:.2f}" for k in range(1, 500)]
    found = numbers(pa.chunked_array([[*map(Decimal, texts), None]]), "x")
    assert_array_equal(found, [*map(float, texts), np.nan])


def test_times_as_text_are_read_on_the_clock_of_training():
    noon = datetime(2024, 7, 1, 12)
    paris = pa.array([noon.replace(tzinfo=UTC)], pa.timestamp("s", "Europe/Paris"))
    given = pa.table({"t": ["2024-07-01T12:00:00-04:00"]})
    assert learn(t=paris).encode(given)[0][0, 0] == 18
    assert learn(t=[noon]).encode(given)[0][0, 0] == 12


def test_identifiers_and_twins_get_a_notice():
    rows = range(30)
    table = pa.table(
        {
            "ticket": [f"t{k}" for k in rows],
            "orderId": list(rows),
            "store_id": [k % 5 for k in rows],
            "paid": list(rows),
            "shop": ["North", "north ", "South"] * 10,
            "town": ["Caen"] * 29 + ["CAEN"],
            "day": ["2024-01-31"] * 30,
        }
    )
    names = table.column_names
    counts = count_categories(table, names)
    found = (notice for name in names for notice in column_notices(name, table[name], counts))
    ticket, order, shop, town, day = map(str, found)
    assert "'ticket' looks like an identifier" in ticket
    assert "'orderId' looks like an identifier" in order
    assert "'North' and 'north', as two categories" in shop
    assert "'Caen' and 'CAEN', as one category" in town
    assert "'day' holds dates as text" in day


def test_values_that_look_the_same_are_one_category():
    encoder = learn(shop=["a b", "a\xa0b ", "A b", "A b", " a b"])
    assert list(encoder.columns[0].categories) == ["a b", "A b"]
    assert_array_equal(encoder.encode(pa.table({"shop": ["a  b", " A b"]}))[0], [[0], [1]])


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        (["North"] * 5 + ["NORTH", "north"] + ["South"] * 6, ["North", "South"]),
        (["McCoy 12"] * 5 + ["MCCOY 12"], ["McCoy 12"]),
        (["North", "north"] * 5, ["North", "north"]),
        (["mW"] * 5 + ["MW"], ["mW", "MW"]),
        (["AaBb"] * 5 + ["aaBB", "aabb"], ["AaBb", "aaBB", "aabb"]),
    ],
)
def test_only_rare_slips_of_case_join_the_usual_spelling(values, categories):
    encoder = learn(name=values)
    assert list(encoder.columns[0].categories) == categories
    X, unseen = encoder.encode(pa.table({"name": values}))
    assert (len(np.unique(X)), unseen) == (len(categories), {})
