"""Notices are records, which add up and are put into words last."""

import pickle
from collections import Counter

import pytest

from itl_dist import ItlWarning
from itl_dist._util.notices import Notice, Notices


def unseen(column, **values):
    template = "{column}: {count} value{s}, such as {examples}"
    return Notices([Notice("unseen", template, column, sum(values.values()), {}, Counter(values))])


def test_counts_and_examples_add_up_by_kind_and_column():
    blocks = unseen("{a}", x=1), unseen("b", y=1), unseen("{a}", x=1, z=3), unseen("c")
    total = pickle.loads(pickle.dumps(sum(blocks, Notices())))
    assert total.messages() == ["{a}: 5 values, such as 'z', 'x'", "b: 1 value, such as 'y'"]


def test_a_kind_that_very_many_columns_have_is_cut_short():
    messages = sum((unseen(str(k), x=1) for k in range(50)), Notices()).messages()
    assert len(messages) == 21
    assert messages[-1].startswith("30 more")


def test_a_warning_has_the_kind_the_column_and_the_count(old, frame):
    with pytest.warns(ItlWarning) as caught:
        old.predict(frame[:7].assign(shop="new"))
    [warning] = [it.message for it in caught]
    assert (warning.kind, warning.column, warning.count) == ("unseen_values", "shop", 7)
