import pytest

from thermojax import doe
from thermojax.errors import ComputationError, InputError

FACTORS = {"width": [8, 16, 32], "clip": [None, 1, 0.5], "shape": [(1, 2), (2, 2), (3, 1)]}


def score(width, clip, shape, seed):
    return {"score": width + 5 * (clip is None) + shape[0] + seed / 2**33, "seconds": width}


def test_an_interrupted_study_resumes(tmp_path):
    plan, calls = doe.design(FACTORS, repeats=2, seed=3), []

    def interrupted(seed, **levels):
        calls.append(seed)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return score(**levels, seed=seed)

    with pytest.raises(KeyboardInterrupt):
        doe.run_study(interrupted, plan, journal=tmp_path / "study.json")
    table = doe.run_study(interrupted, plan, journal=tmp_path / "study.json")
    assert (len(calls), len(set(calls))) == (19, 18)
    assert table.equals(doe.run_study(score, plan))


def test_the_best_levels_go_back_into_the_function():
    analysis = doe.analyze(doe.run_study(score, doe.design(FACTORS, repeats=2)), "score", "larger")
    assert analysis.best_levels == {"width": 32, "clip": None, "shape": (3, 1)}
    assert doe.confirm(analysis, score, repeats=3).confirmed
    assert not doe.confirm(analysis, [38.0, 38.1]).confirmed


def test_other_files_are_not_taken_for_the_journal(tmp_path):
    path = tmp_path / "study.json"
    doe.run_study(score, doe.design(FACTORS), journal=path)
    with pytest.raises(InputError, match="another design"):
        doe.run_study(score, doe.design(FACTORS | {"width": [8, 16, 64]}), journal=path)
    path.write_text("[1]")
    with pytest.raises(InputError, match="not the journal"):
        doe.run_study(score, doe.design(FACTORS), journal=path)
    assert path.read_text() == "[1]"


def test_a_diverged_trial_is_named():
    with pytest.raises(ComputationError, match="run 2, repeat 1"):
        doe.run_study(lambda a: a, doe.design({"a": [1, float("inf")]}))
