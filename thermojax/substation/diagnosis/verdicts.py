"""The outcome for one image, and its entry in results.json."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thermojax.substation.diagnosis.checks import BAND, CHECKS, MEAN, SVM, Measured
from thermojax.substation.diagnosis.evidence import PHASES, Evidence
from thermojax.substation.diagnosis.strips import points_of

Record = dict[str, Any]
DEFECT, NOT_JUDGED, INCOMPLETE, SOUND = VERDICTS = ("defect", "not judged", "incomplete", "sound")
_LEAST_BAND = 0.4  # K


@dataclass(frozen=True)
class Diagnosis:
    evidence: Evidence
    measured: list[Measured]
    limits: dict[str, float]

    def share(self, measured: Measured) -> float:
        """A score as a share of its limit. A band, however clear, must also be of some height."""
        share = measured.score / self.limits[measured.test]
        return (
            min(share, measured.band.kelvin / _LEAST_BAND) if CHECKS[measured.test].measure == BAND else share
        )

    @property
    def findings(self) -> list[Measured]:
        """The failed tests, the most telling first: an SVM says least about what is wrong."""
        failed = [one for one in self.measured if self.share(one) > 1]
        # Beside a part that is warm all over but cooled at its ends, a sound one seems to have warm ends.
        cooler = {one.parts[::-1] for one in failed if CHECKS[one.test].measure == MEAN}
        failed = [one for one in failed if one.parts not in cooler]
        return sorted(failed, key=lambda one: (CHECKS[one.test].measure == SVM, -self.share(one)))

    @property
    def defect(self) -> bool:
        return bool(self.findings)

    @property
    def verdict(self) -> str:
        """Only an image whose parts were all seen whole is "sound"."""
        if self.defect:
            return DEFECT
        if not self.measured:
            return NOT_JUDGED
        return INCOMPLETE if any(profile.lack for profile in self.evidence.profiles) else SOUND

    def record(self) -> Record:
        """Parts and phases are numbered from 1."""
        parts = [self._part(index) for index in range(len(self.evidence.profiles))]
        score = max(map(self.share, self.measured), default=None)
        record = {"defect": self.defect, "verdict": self.verdict, "score": score}
        return record | {"parts": parts, "notes": self._notes()}

    def _notes(self) -> list[str]:
        if not self.measured:
            return ["not judged: no bushing or arc-extinguishing chamber is seen well enough"]
        compared = any(CHECKS[one.test].curves == PHASES for one in self.measured)
        if self.evidence.curves[PHASES] and not compared:
            return ["its phases were not compared: the model was learnt from too few images with several"]
        return []

    def _part(self, index: int) -> Record:
        profile = self.evidence.profiles[index]
        findings = [self._finding(one) for one in self.findings if one.parts[0] == index]
        phased = [one.parts for one in self.measured if CHECKS[one.test].curves == PHASES]
        return {
            "part": index + 1,
            "class": profile.name,
            "phase": next(n for n, stack in enumerate(self.evidence.stacks, 1) if index in stack),
            "box": profile.box.tolist(),
            "defect": bool(findings),
            "judged": profile.judged,
            "incomplete": profile.lack is not None,
            "cause": profile.lack,
            "seen": profile.seen,
            "mean_c": float(np.nanmean(profile.celsius)) if profile.judged else None,
            "compared_with": sorted({n + 1 for pair in phased if index in pair for n in pair} - {index + 1}),
            "findings": findings,
        }

    def _finding(self, one: Measured) -> Record:
        box, (_, kelvin, start, end) = self.evidence.profiles[one.parts[0]].box, one.band
        x, y = points_of(box, np.array([(start + end - 1) / 2 * box[2]]), np.zeros(1))[0, 0].tolist()
        return {
            "test": one.test,
            "score": self.share(one),
            "against": one.parts[1] + 1 if len(one.parts) > 1 else None,
            "departure_k": kelvin,
            "all_over": CHECKS[one.test].measure == MEAN,
            "start": start,
            "end": end,
            "position": {"x": x, "y": y},
        }


def urgency(image: Record) -> tuple[int, float]:
    """A key that is highest for the record that most needs a look."""
    return -VERDICTS.index(image["verdict"]), image["score"] or 0.0
