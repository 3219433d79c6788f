"""The tests that an image must pass, and what they have learnt from normal curves."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from thermojax.substation.diagnosis.bands import Band, Shapes, fit_shapes
from thermojax.substation.diagnosis.evidence import PHASES, PROFILES, SECTIONS, Curve, Evidence
from thermojax.substation.diagnosis.svm import OneClass, feature_of, fit_svm

SVM, BAND, MEAN = "svm", "band", "mean"


class Check(NamedTuple):
    """Which curves a test looks at, what it measures on them, and what it means to fail it."""

    curves: str
    measure: str
    meaning: str


CHECKS = {
    "profile_band": Check(PROFILES, BAND, "a warm band"),
    "profile_svm": Check(PROFILES, SVM, "an unusual profile"),
    "phase_mean": Check(PHASES, MEAN, "warmer than another phase"),
    "phase_band": Check(PHASES, BAND, "a warm band that another phase lacks"),
    "phase_svm": Check(PHASES, SVM, "a profile unlike another phase's"),
    "section_mean": Check(SECTIONS, MEAN, "warmer than the next section"),
}


class Measured(NamedTuple):
    """One test on one curve. `parts` has the suspect first, and `band` is along that part."""

    test: str
    parts: tuple[int, ...]
    score: float
    band: Band


class Norms(NamedTuple):
    """By the kind of curve."""

    svms: dict[str, OneClass]
    shapes: dict[str, Shapes]

    def measure(self, evidence: Evidence, tests: Iterable[str]) -> list[Measured]:
        found = []
        for kind, curves in evidence.curves.items():
            chosen = [test for test in tests if CHECKS[test].curves == kind]
            for curve in curves if chosen else ():
                found += self._of_curve(evidence, curve, kind, chosen)
        return found

    def _of_curve(self, evidence: Evidence, curve: Curve, kind: str, tests: list[str]) -> list[Measured]:
        mean = float(np.nanmean(curve.values))
        results = {MEAN: (curve.parts, mean, Band(0.0, mean, 0.0, 1.0))}
        if kind in self.shapes:
            sides = [curve, evidence.opposite(curve)] if kind == PHASES else [curve]
            band, parts = max((self.shapes[kind].band(side.values), side.parts) for side in sides)
            results[BAND] = parts, band.significance, band
            results[SVM] = parts, float(self.svms[kind].distance(feature_of(curve.values))), band
        return [Measured(test, *results[CHECKS[test].measure]) for test in tests]


def fit_norms(images: Sequence[Evidence], tests: Iterable[str], nu: float) -> Norms:
    norms = Norms({}, {})
    for kind in sorted({CHECKS[test].curves for test in tests if CHECKS[test].measure != MEAN}):
        curves = [curve.values for image in images for curve in image.curves[kind]]
        norms.svms[kind] = fit_svm(np.array([feature_of(curve) for curve in curves]), nu)
        norms.shapes[kind] = fit_shapes(curves, signed=kind == PHASES)
    return norms
