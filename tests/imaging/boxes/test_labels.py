import json
import subprocess
import sys

import numpy as np
import pytest

from thermojax.errors import InputError
from thermojax.imaging import Labels, read_labels, write_labels

SHAPE, CLASSES = (100, 200), ("bushing", "arc_chamber", "phase 1")
CORNERS, BOX = "20 10 60 10 60 30 20 30", [[40, 20, 40, 20, 0]]
SHARES = "0.1 0.1 0.3 0.1 0.3 0.3 0.1 0.3"


@pytest.fixture
def read(tmp_path):
    def read(text, classes=CLASSES):
        (tmp_path / "a.txt").write_text(text, encoding="utf-8")
        return read_labels(tmp_path / "a.txt", SHAPE, classes)

    return read


def labelme(points, kind="polygon", **more):
    return json.dumps({"shapes": [{"label": "Arc chamber", "points": points, "shape_type": kind}], **more})


@pytest.mark.parametrize(
    "text",
    [
        f"{CORNERS} arc_chamber",
        f"\ufeffimagesource:GoogleEarth\r\ngsd:0.146\r\n\r\n{CORNERS} ARC-CHAMBER 0\r\n",
        f"Bay 3\n# checked\n{CORNERS} Arc chamber 0  # left phase",
        "60 30 20 10 20 30 60 10 arc-chamber",
        "20,10,60,10,60,30,20,30,arc chamber,0",
        "20,0;10,0;60,0;10,0;60,0;30,0;20,0;30,0;arc chamber;0",
        f"1 {SHARES}",
        labelme([[60, 30], [20, 10]], "rectangle"),
        labelme([[20, 10], [40, 15], [60, 10], [60, 30], [40, 30], [20, 30]]),
    ],
)
def test_spellings_of_one_box(read, text):
    labels = read(text)
    np.testing.assert_allclose(labels.boxes, BOX, atol=1e-9)
    assert (labels.names, labels.scores, labels.difficult.tolist()) == (("arc_chamber",), None, [False])


def test_what_follows_a_dota_class(read):
    labels = read(
        "".join(f"{CORNERS} {end}\n" for end in ("bushing 1 0.5", "bushing 0.25", "phase 1", "phase 1 2"))
    )
    assert labels.names == ("bushing", "bushing", "phase 1", "phase 1")
    assert labels.scores.tolist() == [0.5, 0.25, 1, 1]
    assert labels.difficult.tolist() == [True, False, False, True]


def test_yolo_numbers_follow_the_class_list_beside_them(read, tmp_path):
    (tmp_path / "classes.txt").write_text("Arc Chamber\nbushing\n")
    assert read(f"0 {SHARES} 0.9").names == ("arc_chamber",)
    write_labels(tmp_path / "b.txt", Labels(BOX, ("bushing",)), SHAPE, "yolo", CLASSES)
    assert (tmp_path / "b.txt").read_text() == f"1 {SHARES}\n"


def test_an_empty_file_and_a_cut_box_are_fine(read):
    assert read("imagesource:camera\n").boxes.shape == (0, 5)
    np.testing.assert_allclose(read("-30 10 10 10 10 30 -30 30 bushing").boxes, [[-10, 20, 40, 20, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"\n{CORNERS} tree 0", "line 2: unknown class 'tree'"),
        (f"3 {SHARES}", "line 1: unknown class 3"),
        (f"{CORNERS} bushing\n1 2 3 bushing", "line 2: 4 fields"),
        ("2O 10 60 10 60 30 20 30 bushing", "line 1: '2O'"),
        ("nan 10 60 10 60 30 20 30 bushing", "line 1: 'nan'"),
        (f"{CORNERS} bushing 0 0.5 7", "line 1: the class may be followed"),
        (f"0 {CORNERS}", "line 1: not a box"),
        ("0 0.5 0.5 0.1 0.1", "line 1: not a box"),
        ("some notes", "line 1: not a box"),
        ("220 10 260 10 260 30 220 30 bushing", "line 1: .* outside its image of 200 x 100"),
        ("1 1 2 2 3 3 4 4 bushing", "line 1: the box has no area"),
        ('{"shapes":\n[', "line 2: not valid JSON"),
        ('{"shapes": [{}]}', "shape 1: needs"),
        (labelme([[1, 1], [5, 5]], "circle"), "shape 1: a circle"),
        (labelme([[1, 1], [5, 5]], "rectangle", imageWidth=640), "drawn on an image of 640 x 100"),
    ],
)
def test_faults_are_named_with_their_place(read, text, message):
    with pytest.raises(InputError, match=rf"a\.txt[,:] {message}"):
        read(text)


@pytest.mark.parametrize("format", ["dota", "yolo", "labelme"])
def test_written_labels_read_back(tmp_path, format):
    boxes = np.random.default_rng(0).uniform([0, 0, 30, 5, -1.5], [200, 100, 60, 20, 1.5], (3, 5))
    labels = Labels(boxes, CLASSES, [1, 0.123456789, 1e-7], [False, True, False])
    write_labels(tmp_path / "a", labels, SHAPE, format, CLASSES)
    found = read_labels(tmp_path / "a", SHAPE, CLASSES)
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-3)
    assert (found.names, found.scores.tolist()) == (CLASSES, labels.scores.tolist())
    assert found.difficult.tolist() == [False, format != "yolo", False]


def test_labels_check_their_arrays():
    with pytest.raises(InputError, match="scores: 1 names"):
        Labels(BOX, ("bushing",), [0.5, 0.5])


def test_labels_load_no_jax():
    program = "import sys; from thermojax.imaging import read_labels; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_real_bushings_load(real_data):
    files = sorted((real_data / "bushings" / "labels").glob("*.txt"))
    assert [read_labels(file, (480, 640), CLASSES).names for file in files] == [("bushing",)] * 50
