"""The report of `thermojax rack train`, for either kind of model."""

from collections.abc import Sequence

from thermojax.imaging.workflows.batch import Failure
from thermojax.rack.outcome import Outcome, Record
from thermojax.report.page import Page, number
from thermojax.report.sections import add_failures
from thermojax.report.training import MODELS, add_training, split_cautions, split_sizes

_SCORES = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_FEW = 50


def training_outcome(results: Record, failures: Sequence[Failure]) -> Outcome:
    scores, tested = results["scores"], len(results["split"]["test"])
    notes = results["notes"] + split_cautions("examples", tested, _FEW)
    if untested := [name for name, own in scores["trained"]["classes"].items() if not own["count"]]:
        notes.append(f"No test example is {', '.join(untested)}.")
    if "shipped" in scores and scores["shipped"]["accuracy"] > scores["trained"]["accuracy"] + 0.005:
        notes.append("The shipped model does better than the trained one on the test examples.")
    figures = split_sizes(results)
    figures |= {f"{MODELS[key]}, test accuracy": f"{own['accuracy']:.3f}" for key, own in scores.items()}
    return Outcome(f"Trained on {results['folder']}", figures, results | {"notes": notes}, tuple(failures))


def training_page(done: Outcome) -> Page:
    scores = done.results["scores"]
    page = done.page(f"Split by {done.results['settings']['split_by']}")
    shown = _SCORES | ({"fault_accuracy": "Right fault"} if "fault_accuracy" in scores["trained"] else {})
    rows = [[MODELS[key], *(number(own.get(name), ".3f") for name in shown)] for key, own in scores.items()]
    page.table(["Method", *shown.values()], rows, "On the test examples, which training never saw")
    for key, own in scores.items():
        rows = [
            [name, *counts, number(each["recall"] if each["count"] else None, ".3f")]
            for (name, each), counts in zip(own["classes"].items(), own["confusion"], strict=True)
        ]
        page.table(["Truth", *own["classes"], "Recall"], rows, f"{MODELS[key]}: the answers for each class")
    add_failures(page, [failure.error for failure in done.failures])
    # A long path would push the other values out of sight, and one point makes no curve.
    settings = {name: value for name, value in done.results["settings"].items() if name != "weights"}
    curves = {part: done.results["history"][part] for part in ("training", "validation")}
    add_training(page, settings, {part: own if len(own) > 1 else [] for part, own in curves.items()})
    return page
