"""The pages of `predict_files` and `train_folder`, each drawn from what goes into results.json."""

import heapq
import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from thermojax.errors import check_count
from thermojax.reconstruction.views import View, curves, maps
from thermojax.report.page import Number, Page, number
from thermojax.report.sections import add_failures, add_rows, left_out, opening, shortener
from thermojax.report.training import MODELS, add_training, split_sizes

Record = dict[str, Any]
METHODS = MODELS | {"inversion": "Plain inversion"}
_SCORES = ("RMSE (K)", "MAE (K)", "R²", "Bias (K)", "In the 90% interval")


class Gallery:
    """The few pictures that are drawn: those with the largest errors, then the hottest."""

    def __init__(self, most: int) -> None:
        check_count("pictures", most, 0)
        self._most = most
        self._kept: list[tuple[tuple[float, float], str, Record, View | None]] = []

    def offer(self, image: Record, view: View | None) -> None:
        rank = (image["errors"]["rmse_k"] if image["errors"] else -1, image["max_c"])
        self._kept = heapq.nlargest(
            self._most, [*self._kept, (rank, image["file"], image, view)], lambda k: k[0]
        )

    def complete(self, view_of: Callable[[str], View]) -> None:
        """Make the views that were offered as None, from their files' names."""
        self._kept = [(rank, name, image, view or view_of(name)) for rank, name, image, view in self._kept]

    def draw(self, page: Page) -> None:
        for _, name, image, view in self._kept:
            assert view is not None
            with page.together():
                page.heading(name)
                page.figure(
                    maps(view), "The scales of the residual and the deviation end at their 99.5% points."
                )
            page.figure(
                curves(view), "Profiles pass through the hottest pixel; the band is the 90% interval."
            )
            regions = {
                "Whole field": "whole",
                "Hot spot: the hottest tenth": "hot_spot",
                "Background": "background",
            }
            rows = [(label, *map(number, image[key].values())) for label, key in regions.items()]
            page.table(("Region", "Mean (°C)", "Mean standard deviation (K)"), rows)
            for note in image["notes"]:
                page.paragraph(note)


def prediction_headlines(results: Record) -> dict[str, str]:
    images = results["images"]
    hottest = max(images, key=lambda image: image["max_c"])
    figures = {
        "Pictures": f"{len(images):,}",
        "Hottest": f"{hottest['max_c']:.1f} °C",
        "Mean standard deviation": f"{np.mean([image['whole']['mean_std_k'] for image in images]):.2f} K",
    }
    if scores := results["scores"]:
        figures[f"RMSE, of {scores['pictures']:,} with a truth"] = f"{scores['rmse_k']:.2f} K"
        figures["In the 90% interval"] = f"{scores['coverage_90']:.0%}"
    return figures | left_out(len(results["failures"]))


def training_headlines(results: Record) -> dict[str, str]:
    figures = split_sizes(results)
    for key, scores in results["scores"].items():
        figures[f"{METHODS[key]}, test RMSE"] = f"{scores['rmse_k']:.2f} K" if scores else "cannot read these"
    figures["In the 90% interval"] = f"{results['scores']['trained']['coverage_90']:.0%}"
    return figures | left_out(len(results["failures"]))


def prediction_page(results: Record, gallery: Gallery) -> Page:
    page = Page("Temperatures from pictures", f"Model: {results['model']}")
    page.key_figures(prediction_headlines(results))
    page.note(
        "These temperatures are estimated from colours. Radiometric data, where there is any, is better."
    )
    _pictures(page, results, gallery)
    return page


def training_page(results: Record, gallery: Gallery) -> Page:
    page = opening(
        "Training on pairs of picture and temperatures",
        results["folder"],
        training_headlines(results),
        results["notes"],
    )
    scored = {METHODS[key]: scores for key, scores in results["scores"].items() if scores}
    rows = [(name, scores["pictures"], *_scores(scores)) for name, scores in scored.items()]
    page.table(
        ("Method", "Pictures", *_SCORES), rows, "Means over the test pictures, which training never saw"
    )
    add_training(page, results["settings"], results["history"])
    _pictures(page, results, gallery)
    page.heading("Pairs")
    short = shortener([pair["file"] for pair in results["pairs"]])
    rows = [
        (short(pair["file"]), pair["part"], pair["group"], _limits(pair), " ".join(pair["notes"]))
        for pair in results["pairs"]
    ]
    add_rows(page, ("File", "Part", "Group", "Limits (°C)", "Notes"), rows)
    return page


def _pictures(page: Page, results: Record, gallery: Gallery) -> None:
    add_failures(page, [failure["error"] for failure in results["failures"]])
    page.heading("Pictures")
    short = shortener([image["file"] for image in results["images"]])
    header = ["File", "Limits (°C)", "Hottest (°C)", "Hot\xa0spot std (K)", "Background std (K)"]
    rows = [
        [
            short(image["file"]),
            _limits(image),
            number(image["max_c"], ".1f"),
            *(number(image[region]["mean_std_k"]) for region in ("hot_spot", "background")),
        ]
        for image in results["images"]
    ]
    if any(image["errors"] for image in results["images"]):
        header += _SCORES
        rows = [
            row + _scores(image["errors"] or {}) for row, image in zip(rows, results["images"], strict=True)
        ]
    add_rows(page, header, rows)
    files = defaultdict(list)
    for image in results["images"]:
        for warning in image["warnings"]:
            files[warning].append(short(image["file"]))
    if files:
        listed = [(text, textwrap.shorten(", ".join(names), 500)) for text, names in files.items()]
        add_rows(page, ("Warning", "Pictures"), listed)
    gallery.draw(page)


def _limits(record: Record) -> str:
    return "{:.1f}\xa0to\xa0{:.1f}".format(*record["limits_c"])


def _scores(scores: Mapping[str, float]) -> list[Number]:
    formats = {"rmse_k": ".2f", "mae_k": ".2f", "r2": "z.3f", "bias_k": "z.2f", "coverage_90": ".0%"}
    return [number(scores.get(key, np.nan), format) for key, format in formats.items()]
