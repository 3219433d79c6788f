from collections import Counter
from itertools import combinations

import pytest

from thermojax import doe
from thermojax.errors import InputError


def factors(*counts):
    return {f"x{i}": range(count) for i, count in enumerate(counts)}


@pytest.mark.parametrize("name", doe.ARRAYS)
def test_arrays_are_orthogonal_and_as_named(name):
    array = doe.orthogonal_array(name)
    widths = Counter((array.max(axis=0) + 1).tolist())
    assert set(name[:-1].partition("(")[2].split()) == {f"{levels}^{n}" for levels, n in widths.items()}
    assert name.startswith(f"L{len(array)}(")
    for a, b in combinations(array.T.tolist(), 2):
        pairs = Counter(zip(a, b, strict=True))
        assert set(pairs.values()) == {len(array) / len(set(a)) / len(set(b))}


@pytest.mark.parametrize(
    ("counts", "name"),
    [
        ([2] * 3, "L4(2^3)"),
        ([2] * 8, "L12(2^11)"),
        ([3] * 4, "L9(3^4)"),
        ([3] * 5, "L18(2^1 3^7)"),
        ([3, 2, 3, 3], "L18(2^1 3^7)"),
        ([2, 4, 2], "L8(4^1 2^4)"),
        ([3] * 9, "L27(3^13)"),
        ([2, 3], "full factorial"),
    ],
)
def test_the_smallest_suitable_array_is_chosen(counts, name):
    plan = doe.design(factors(*counts))
    assert plan.array == name
    assert (plan.codes.max(axis=0) + 1).tolist() == counts


def test_spare_columns_keep_main_effects_clear_of_interactions():
    signs = 2 * doe.design(factors(2, 2, 2, 2)).codes.T - 1
    assert [(a * b * c).sum() for a, b, c in combinations(signs, 3)] == [0] * 4


def test_a_seed_only_shuffles():
    plain, shuffled = (doe.design(factors(3, 3, 3), repeats=2, seed=seed).trials for seed in (None, 0))
    assert shuffled != plain
    assert tuple(sorted(shuffled)) == plain


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"a": [1, 1]}, {}, "all differ"),
        ({"run": [1, 2]}, {}, "cannot be called"),
        (factors(3, 3), {"array": "L8"}, "does not hold"),
        (factors(3, 3), {"array": "L7"}, "no array is called"),
        (factors(3, 3), {"repeats": 0}, "repeats"),
    ],
)
def test_impossible_designs_are_refused(given, options, message):
    with pytest.raises(InputError, match=message):
        doe.design(given, **options)
