import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import OneClassSVM

from tests.substation.rectangles import X, frame_of, rectangles
from thermojax.errors import InputError
from thermojax.imaging.boxes.geometry import corners, from_corners
from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.model import NormalModel, gather, learn_normal, limits_for
from thermojax.substation.paper import fit_svm
from thermojax.substation.report import model_notes


@pytest.fixture(scope="module")
def normal():
    return [gather(*rectangles(seed)) for seed in range(50)]


@pytest.fixture(scope="module")
def model(normal):
    return learn_normal(normal)


def test_the_stored_svm_decides_as_scikit_learn_does():
    features, others = np.random.default_rng(0).normal(0, 0.3, (2, 80, 256))
    others *= np.linspace(0.5, 1.5, 80)[:, None]
    ours, theirs = fit_svm(features, 0.1), OneClassSVM(nu=0.1).fit(features)
    assert ours.decision(others) == pytest.approx(theirs.decision_function(others), abs=1e-10)
    assert np.array_equal(ours.distance(others) > ours.boundary, theirs.predict(others) < 0)


@pytest.mark.parametrize("count", [20, 200, 2000])
def test_limits_keep_the_rate_over_all_tests(count):
    """Of exponential scores, the fraction above a limit is known exactly."""
    samples = np.random.default_rng(0).exponential(size=(100, count, 5))
    rates = [np.exp(-limits_for(scores, 0.01)).sum() for scores in samples]
    assert 0.002 < np.median(rates) < (0.01 if count > 20 else 0.03)
    assert max((scores > limits_for(scores, 0.01)).any(1).sum() for scores in samples) <= max(count / 100, 1)


def test_defects_are_found_and_normal_images_pass(model):
    assert not any(model.diagnose(*rectangles(seed)).defect for seed in range(100, 125))
    assert all(model.diagnose(*rectangles(n, ("band", "phase")[n % 2])).defect for n in range(200, 220))


def test_a_band_is_placed_and_sized(model):
    scene = rectangles(7, "band", phases=1, angle=1.0, kelvin=2.0, place=0.3)
    finding = model.diagnose(*scene).record()["parts"][0]["findings"][0]
    assert (finding["start"] + finding["end"]) / 2 == pytest.approx(0.3, abs=0.03)
    assert finding["departure_k"] == pytest.approx(2.0, abs=0.4)


def test_a_warm_phase_is_caught_where_the_papers_method_cannot_see_it(model):
    sound, warm = (rectangles(8, defect, phases=3, kelvin=1.5) for defect in (None, "phase"))
    (part,) = [part for part in model.diagnose(*warm).record()["parts"] if part["defect"]]
    assert part["box"][:2] == [120, 100]
    assert part["findings"][0]["departure_k"] == pytest.approx(1.5, abs=0.35)
    paper = learn_normal([gather(*rectangles(seed, phases=2), "paper") for seed in range(20)])
    assert set(paper.limits) == {"profile_svm", "phase_svm"}
    assert paper.diagnose(*rectangles(8, "band", kelvin=3)).defect
    assert not any(one.test == "phase_mean" for one in paper.diagnose(*warm).scores)
    assert not model.diagnose(*sound).defect


@pytest.mark.parametrize("warm", [None, 0, 1, 2])
def test_splayed_phases_are_compared(model, warm):
    boxes = np.array([[120 + 60 * side, 100, 100, 14, np.radians(90 + 25 * side)] for side in (-1, 0, 1)])
    temperature = np.random.default_rng(0).normal(10, 0.05, X.shape)
    for phase, box in enumerate(boxes):
        temperature += frame_of(box)[1] * (4 + 1.5 * (phase == warm))
    parts = model.diagnose(temperature, Labels(boxes, ("bushing",) * 3)).record()["parts"]
    assert [part["defect"] for part in parts] == [phase == warm for phase in range(3)]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([None, 0.0, np.pi / 2]), st.randoms(use_true_random=False))
def test_the_way_boxes_are_written_changes_nothing(model, seed, angle, random):
    temperature, labels = rectangles(seed, "band", angle=angle)
    points = [np.roll(p, random.randrange(4), 0)[:: random.choice((1, -1))] for p in corners(labels.boxes)]
    random.shuffle(points)
    turned = labels.boxes[::-1, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, random.choice((-1, 1)) * np.pi / 2]
    expected = model.diagnose(temperature, labels).record()
    for boxes in (from_corners(np.array(points)), turned):
        assert model.diagnose(temperature, Labels(boxes, labels.names)).record() == expected


def test_an_image_upside_down_scores_the_same(model):
    temperature, labels = rectangles(5, "band", phases=2)
    opposite = Labels(labels.boxes * [-1, -1, 1, 1, 1] + [240, 200, 0, 0, 0], labels.names)
    both = model.diagnose(temperature, labels), model.diagnose(temperature[::-1, ::-1], opposite)
    scores = [sorted(one.score for one in diagnosis.scores) for diagnosis in both]
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)


def test_what_was_not_seen_is_never_sound(model):
    temperature, labels = rectangles(3, phases=1, angle=np.pi / 2)
    assert model.diagnose(temperature, labels).verdict == "sound"
    assert model.diagnose(temperature[:125], labels).verdict == "incomplete"
    assert model.diagnose(temperature, Labels(labels.boxes, ("flange",))).verdict == "not judged"
    assert model.diagnose(temperature, Labels(np.zeros((0, 5)), ())).verdict == "not judged"
    temperature[frame_of(labels.boxes[0])[1]] = np.nan
    assert model.diagnose(temperature, labels).verdict == "not judged"


def test_a_saved_model_gives_the_same_results(model, tmp_path):
    model.save(path := tmp_path / "normal.h5")
    scene = rectangles(9, "band", phases=3)
    assert NormalModel.load(path).diagnose(*scene).record() == model.diagnose(*scene).record()
    with h5py.File(path, "a") as file:
        del file["phases/support"]
    with pytest.raises(InputError, match="damaged"):
        NormalModel.load(path)


def test_few_images_are_refused_or_warned_of(normal, model):
    with pytest.raises(InputError, match=r"19 of 19 .* at least 20"):
        learn_normal(normal[:19])
    assert "takes 500" in model_notes(model)[0]
    few = learn_normal(normal[:20])
    assert "compares only their means" in model_notes(few)[2]
    paper = learn_normal([gather(*rectangles(seed, phases=1), "paper") for seed in range(20)])
    assert "compares none" in model_notes(paper)[-1]
    assert "not compared" in paper.diagnose(*rectangles(1, phases=2)).record()["notes"][0]


@pytest.mark.parametrize("phases", [1, None])
def test_a_warm_phase_is_caught_though_few_normal_images_had_phases(phases, tmp_path):
    learn_normal([gather(*rectangles(seed, phases=phases)) for seed in range(20)]).save(tmp_path / "few.h5")
    few = NormalModel.load(tmp_path / "few.h5")
    assert all(few.diagnose(*rectangles(seed, "phase", kelvin=1.5)).defect for seed in range(100, 105))
    assert not any(few.diagnose(*rectangles(seed, phases=3)).defect for seed in range(100, 105))


def test_a_defect_among_the_normal_images_is_named(normal):
    model = learn_normal([*normal[:30], gather(*rectangles(77, "band", kelvin=3))])
    assert "Unlike the other normal images: image 30" in model_notes(model)[-1]
    assert model.diagnose(*rectangles(78, "band", kelvin=1.5)).defect


def test_sun_widens_the_limit_between_phases_only_as_far_as_boxes_are_loose():
    def sunlit(seed, error):
        rng = np.random.default_rng(seed)
        temperature, labels = rectangles(seed, phases=2, angle=np.pi / 2)
        for box in labels.boxes:
            temperature += frame_of(box)[1] * (X - box[0]) * 0.4 * (seed % 2)
            box[0] += rng.normal(0, error)
        return gather(temperature, labels)

    exact, loose = (learn_normal([sunlit(seed, error) for seed in range(20)]) for error in (0, 1.5))
    assert exact.norms.box_tolerances["phases"] < 4 < loose.norms.box_tolerances["phases"]
    assert loose.limits["phase_mean"] < 1.5


def test_without_normal_images_phases_sections_and_bands_are_judged(tmp_path):
    NormalModel.assumed().save(tmp_path / "assumed.h5")
    assumed = NormalModel.load(tmp_path / "assumed.h5")
    assert not any(assumed.diagnose(*rectangles(seed)).defect for seed in range(15))
    assert all(assumed.diagnose(*rectangles(n, ("band", "phase")[n % 2], kelvin=2)).defect for n in range(10))
    boxes = np.array([[120, y, 70, 14, np.pi / 2] for y in (60, 140)])
    frame = 3.0 * frame_of(boxes[0])[1] + 5.0 * frame_of(boxes[1])[1]
    (finding,) = assumed.diagnose(frame, Labels(boxes, ("bushing",) * 2)).findings
    assert (finding.test, finding.parts) == ("section_mean", (1, 0))


@pytest.mark.parametrize(("name", "score"), [("bushing", 1), ("bushing", 0.6), ("flange", 1), (None, 1)])
def test_a_gross_spot_is_a_defect_whatever_its_box(model, name, score):
    frame, labels = rectangles(3, phases=1, angle=np.pi / 2)
    boxes = labels.boxes[: int(bool(name))]
    labels = Labels(boxes, (name,) * len(boxes), np.full(len(boxes), score))
    assert not model.diagnose(frame, labels).defect
    frame[90:94, 122:125] += 21
    record = model.diagnose(frame, labels).record()
    (spot,) = record["hot_spots"]
    assert record["verdict"] == "defect"
    assert (spot["x"], spot["y"], spot["peak_c"]) == pytest.approx((123.5, 92, frame.max()), abs=2)
    judged = name == "bushing" and score == 1  # otherwise the rise counts from the air behind the part
    assert spot["rise_k"] == pytest.approx(21 if judged else frame.max() - frame[90, 60], abs=1)
