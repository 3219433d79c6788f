import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thermojax.errors import InputError
from thermojax.learning import split_by_group


@given(st.lists(st.integers(0, 12), min_size=3).filter(lambda g: len(set(g)) > 2), st.integers(0, 99))
def test_every_example_is_in_one_part_with_its_group(groups, seed):
    parts = split_by_group(groups, seed=seed)
    assert sorted(np.concatenate(parts)) == list(range(len(groups)))
    members = [set(np.take(groups, part)) for part in parts]
    assert all(members) and sum(map(len, members)) == len(set(groups))


def test_shares_hold_for_each_label():
    labels = np.repeat([0, 1], [160, 40])
    parts = split_by_group(np.arange(200) // 2, labels=labels)
    assert [np.bincount(labels[part]).tolist() for part in parts] == [[112, 28], [24, 6], [24, 6]]


def test_too_few_groups():
    with pytest.raises(InputError, match="only 2"):
        split_by_group(["a", "a", "b"])
