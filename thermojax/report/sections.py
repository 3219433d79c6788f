"""Parts of a page that several jobs' reports have."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.report import plots
from thermojax.report.page import Page


def add_training(page: Page, settings: Mapping[str, Any], history: Mapping[str, Any]) -> None:
    """A training's settings, and its `history["training"]` and `history["validation"]` by epoch."""
    page.heading("Training")
    page.table(("Setting", "Value"), [(name.replace("_", " "), value) for name, value in settings.items()])
    for part, label in (("training", "Training loss"), ("validation", "Validation score")):
        if values := history[part]:
            epochs = plots.Axis("Epoch", np.arange(1, len(values) + 1))
            figure = plots.curves(epochs, label, {part: values})
            figure.axes[0].locator_params("x", integer=True, min_n_ticks=1)
            page.figure(figure, f"{label}; lower is better.")


def add_rows(page: Page, header: Sequence[str], rows: Sequence[Sequence[Any]], most: int = 500) -> None:
    """A table, cut short if it is too long to read."""
    cut = f"The first {most} of {len(rows):,}; results.json has all" if len(rows) > most else ""
    page.table(header, rows[:most], cut)


def add_failures(page: Page, errors: Sequence[str]) -> None:
    if errors:
        page.heading("Files left out")
        add_rows(page, ("Cause",), [(error,) for error in errors])


def shortener(files: Sequence[str]) -> Callable[[str], str]:
    """Drops the folders that all these files share."""
    folders = zip(*(Path(file).parent.parts for file in files), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, folders)))
    return lambda file: str(Path(*Path(file).parts[shared:]))
