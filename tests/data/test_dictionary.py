"""Arrow's counts and searches agree with plain Python's."""

import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from itl_dist.data.counts import Counts, Tally
from itl_dist.data.dictionary import Dictionary
from itl_dist.data.spelling import fold, fold_all, match_values, tidy, tidy_all

PIECES = [*"00012aAyYT.-+e é\t\n", "e\u0301", "ß", "ss", "\xa0", "\uff11", "e+1", "e-02", "no"]


def spellings(count, seed):
    random = np.random.default_rng(seed)
    return ["".join(random.choice(PIECES, random.integers(1, 5))) for _ in range(count)]


@pytest.mark.parametrize(
    "known", [[], ["false", "true"], ["1", "2"], spellings(200, 0), spellings(4000, 0)], ids=len
)
def test_a_dictionary_finds_what_the_matcher_does(known, monkeypatch):
    monkeypatch.setattr("itl_dist.data.dictionary._FEW", 1000)
    known, asked = list(dict.fromkeys(known)), spellings(4000, 1)
    expected = np.array([*match_values(known, asked), None], float)
    dictionary = pickle.loads(pickle.dumps(Dictionary.of(pa.array(["x", *known])[1:])))
    text = pa.chunked_array([asked, [None]], pa.large_string())
    assert_array_equal(dictionary.find(text), expected)
    assert_array_equal([dictionary.find(text[k : k + 1])[0] for k in range(200)], expected[:200])
    assert len(dictionary.find(text[:0])) == 0


def test_offsets_that_leave_the_text_are_refused():
    with pytest.raises(ValueError, match=r"(?i)offset"):
        Dictionary(np.zeros(3, np.uint8), np.array([0, 9, 3]))


def test_arrays_are_tidied_and_folded_as_single_values_are():
    values = spellings(3000, 2)
    assert tidy_all(pa.array(values)).to_pylist() == [*map(tidy, values)]
    assert fold_all(pa.array(values)).to_pylist() == [*map(fold, values)]


def test_the_counts_of_blocks_add_up_and_are_ranked():
    values, tally = spellings(5000, 3), Tally()
    for start in range(0, len(values), 50):
        tally.add(Counts.of(pa.chunked_array([[*values[start : start + 50], None]])))
    expected = Counter(tidy(value) for value in values if value.strip())
    found = tally.sum().tidied
    pairs = list(zip(found.values.to_pylist(), found.rows, strict=True))
    assert pairs == sorted(expected.items(), key=lambda item: (-item[1], item[0]))
