from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from flax import nnx

from thermojax.errors import InputError
from thermojax.imaging.boxes import Labels, average_precision, paired_iou
from thermojax.learning.model_file import outline, weights_of
from thermojax.substation.data import PARTS
from thermojax.substation.detection import CONFIGURATIONS, Detector, fit
from thermojax.substation.detection.model import WEIGHTS
from thermojax.substation.detection.network import OrientedRCNN
from thermojax.substation.detection.training import _frozen, _with_classes
from thermojax.substation.scenes import simulate_scene

FRAME, NOTHING = np.zeros((32, 32)), Labels(np.zeros((0, 5)), ())
ONE = Labels([[16, 16, 9, 4, 0]], ("flange",))


@pytest.fixture(scope="module")
def shipped():
    return Detector.load()


def test_the_shipped_model_is_small_and_says_what_it_saw(shipped):
    assert WEIGHTS.stat().st_size < 11e6  # over half is the frozen ResNet
    assert shipped.classes == PARTS
    assert "simulated" in shipped.about["trained_on"]


@pytest.mark.parametrize("size", [None, (400, 300)])
@pytest.mark.slow(after=1)
def test_it_finds_the_parts_of_unseen_scenes(shipped, size):
    scenes = [simulate_scene(seed, size=size) for seed in range(12)]
    found = [shipped.detect(scene.temperature, 0.05) for scene in scenes]
    assert average_precision([scene.labels for scene in scenes], found)["map"] > 0.85


def test_a_picture_gives_the_parts_of_its_frame(shipped):
    frame = simulate_scene(1).temperature
    grey = np.round(255 * (frame - frame.min()) / np.ptp(frame)).astype(np.uint8)
    found = shipped.detect(np.dstack([grey] * 3), 0.05)
    assert average_precision([shipped.detect(frame, 0.8)], [found])["map"] > 0.9


def test_equipment_is_found_on_its_side(shipped):
    scene = simulate_scene(1, size=(256, 256))
    x, y, w, h, angle = scene.labels.boxes[np.equal(scene.labels.names, "bushing")].T
    turned = np.column_stack([y, 256 - x, w, h, angle - np.pi / 2])
    found = shipped.detect(np.rot90(scene.temperature), 0.9)
    assert paired_iou(turned[:, None], found.boxes).max(1).min() > 0.6


def test_fine_tuning_leaves_the_imagenet_features_frozen(shipped):
    trained = nnx.state(shipped.network, nnx.All(nnx.Param, nnx.Not(_frozen(shipped.network))))
    assert set(trained["imagenet"]) == {"norms", "adapters"}


def test_a_bare_wall_has_no_parts(shipped):
    assert not shipped.detect(np.full((120, 160), 20.0)).names
    assert not shipped.detect(np.random.default_rng(0).normal(20, 0.05, (256, 320)), 0.05).names


def test_a_saved_model_detects_the_same(shipped, tmp_path):
    shipped.save(tmp_path / "model.h5")
    frame = simulate_scene(2).temperature
    np.testing.assert_array_equal(
        Detector.load(tmp_path / "model.h5").detect(frame).boxes, shipped.detect(frame).boxes
    )


def test_known_classes_keep_their_outputs(shipped):
    old, new = shipped.network.head, _with_classes(shipped, ["clamp", "flange"]).head
    flange = PARTS.index("flange")
    np.testing.assert_array_equal(
        np.asarray(new.logits.kernel[...])[:, ::2], np.asarray(old.logits.kernel[...])[:, [0, 1 + flange]]
    )
    np.testing.assert_array_equal(
        np.reshape(new.offsets.bias[...], (2, 5)),
        [[0] * 5, np.reshape(old.offsets.bias[...], (6, 5))[flange]],
    )


def test_the_resnet50_network_has_the_published_size():
    network = outline(partial(OrientedRCNN, CONFIGURATIONS["resnet50"].layout, 15))
    sizes = [one.get_value().size for one in weights_of(network).values() if isinstance(one, nnx.Param)]
    resnet, pyramid = 23_508_032, 3_344_384  # as torchvision's
    proposer, head = 590_080 + 257 * 21, 12_545 * 1024 + 1025 * (1024 + 16 + 75)
    assert sum(sizes) == resnet + pyramid + proposer + head


@pytest.mark.parametrize(
    ("images", "labels", "options", "cause"),
    [
        ([FRAME], [ONE], {"configuration": "huge"}, "'huge' is none of small"),
        ([FRAME], [ONE, ONE], {}, "1 images and 2 sets"),
        ([FRAME], [NOTHING], {}, "no image has a box"),
        ([FRAME], [ONE], {"classes": ["bushing"]}, "class 'flange'"),
        ([FRAME], [ONE], {"epochs": 0}, "epochs"),
    ],
)
def test_bad_training_input_is_refused(images, labels, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(images, labels, **options)


def test_training_lowers_the_loss(monkeypatch):
    monkeypatch.setattr("thermojax.substation.detection.network._STAGES", ((8, 0),) * 4)  # compiles sooner
    small = CONFIGURATIONS["small"]
    layout = replace(small.layout, side=64, channels=8, hidden=16, candidates=32, proposals=8)
    frame = FRAME.copy()
    frame[14:18, 11:21] = 3
    how = replace(small, layout=layout, regions=8, learning_rate=0.01)
    detector, history = fit([frame] * 19 + [FRAME], [ONE] * 19 + [NOTHING], configuration=how, epochs=40)
    assert history.training[-3:].mean() < 0.7 * history.training[0]
    assert (detector.classes, detector.about["trained_on"]) == (("flange",), "20 labelled images")
