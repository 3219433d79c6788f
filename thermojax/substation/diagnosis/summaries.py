"""Models and results in words, for the terminal and the report."""

from collections import Counter
from pathlib import Path

from thermojax.report.sections import left_out
from thermojax.substation.diagnosis.checks import CHECKS, SVM
from thermojax.substation.diagnosis.limits import LEAST_IMAGES
from thermojax.substation.diagnosis.model import NormalModel
from thermojax.substation.diagnosis.verdicts import DEFECT, VERDICTS, Record, urgency

TITLE = "Voltage-induced heating"
_FEW = 100
_ODD = 0.999  # of a limit: the image raised that limit to its own score, or is beyond it


def model_headlines(model: NormalModel) -> dict[str, str]:
    about = model.about
    asked = "set by the SVMs' signs" if model.method == "paper" else f"{100 * about['false_alarms']:g}% asked"
    return {
        "Normal images": f"{about['images']:,}, of which {about['with_phases']:,} have phases to compare",
        "False alarms": f"{asked}; {about['held_out_alarms']:,} of {about['images']:,} held-out images",
    }


def model_cautions(model: NormalModel) -> list[str]:
    about, notes = model.about, []
    if model.method != "paper" and about["images"] < (needed := round(1 / about["false_alarms"])):
        notes.append(
            f"{about['images']:,} normal images cannot show a false-alarm rate of "
            f"{100 * about['false_alarms']:g}%, which takes {needed:,}. The limits are extrapolated from the "
            f"highest scores; counting alone bounds the expected rate at {1 / (about['images'] + 1):.1%}."
        )
    if about["images"] < _FEW:
        notes.append(
            f"With fewer than {_FEW} normal images the limits are wide, and faint defects are missed."
        )
    if about["with_phases"] < LEAST_IMAGES:
        how = "none, and misses a phase that is warm all over"
        if limit := model.limits.get("phase_mean"):
            how = f"only their means, against an assumed {limit:.1f} K with no stated false-alarm rate"
        notes.append(
            f"Fewer than {LEAST_IMAGES} of the normal images have phases to compare, so this model compares "
            f"{how}."
        )
    odd = [Path(name).name for name, share in about["least_normal"].items() if share > _ODD]
    if odd and model.method != "paper":
        notes.append(
            f"Unlike the other normal images: {', '.join(odd)}. Check their boxes and that they are sound, "
            "since defects among them hide others of their kind."
        )
    return notes


def ranked(results: Record) -> list[Record]:
    """The images that were read, the worst first."""
    return sorted((image for image in results["images"] if "error" not in image), key=urgency, reverse=True)


def headlines(results: Record) -> dict[str, str]:
    images = ranked(results)
    counts = Counter(image["verdict"] for image in images)
    figures = {"Images": f"{len(images):,}"}
    figures |= {name.capitalize(): f"{counts[name]:,}" for name in VERDICTS if counts[name] or name == DEFECT}
    return figures | left_out(results["failed"])


def in_words(finding: Record) -> str:
    """Such as "a warm band: +1.8 K from 30% to 45% of its length"."""
    check = CHECKS[finding["test"]]
    if finding["all_over"]:
        return f"{check.meaning} (part {finding['against']}): {finding['departure_k']:+.1f} K all over"
    where = "{departure_k:+.1f} K from {start:.0%} to {end:.0%} of its length".format(**finding)
    return f"{check.meaning}{'; its clearest band is' if check.measure == SVM else ':'} {where}"


def main_finding(image: Record) -> str:
    """The most telling finding, or else what is missing."""
    found = [(part, finding) for part in image["parts"] for finding in part["findings"][:1]]
    if found:
        part, finding = max(found, key=lambda f: (CHECKS[f[1]["test"]].measure != SVM, f[1]["score"]))
        return f"part {part['part']}, {in_words(finding)}"
    lacking = [f"part {part['part']} is {part['cause']}" for part in image["parts"] if part["incomplete"]]
    return "; ".join(lacking or image["notes"])
