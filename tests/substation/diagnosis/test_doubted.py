import numpy as np

from thermojax.imaging.boxes.labels import Labels
from thermojax.substation.diagnosis.evidence import PROFILES, gather


def test_a_part_that_the_detector_doubts_is_incomplete_and_hides_no_sure_one():
    boxes = np.array([[x, 60, 80, 14, np.pi / 2] for x in (30, 32, 80)])
    evidence = gather(np.full((120, 120), 20.0), Labels(boxes, ("bushing",) * 3, np.array([0.99, 0.6, 0.7])))
    assert [(one.box[0], one.lack) for one in evidence.profiles] == [
        (30, None),
        (80, "found with too little certainty"),
    ]
    assert len(evidence.curves[PROFILES]) == 1
