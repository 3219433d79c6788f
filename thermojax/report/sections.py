"""Parts of a page that several jobs' reports have."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from thermojax.report.page import Page


def add_rows(page: Page, header: Sequence[str], rows: Sequence[Sequence[Any]], most: int = 500) -> None:
    """A table, cut short if it is too long to read."""
    cut = f"The first {most} of {len(rows):,}; results.json has all" if len(rows) > most else ""
    page.table(header, rows[:most], cut)


def left_out(count: int) -> dict[str, str]:
    """The last of a batch's key figures."""
    return {"Files left out": f"{count:,}"} if count else {}


def opening(title: str, subtitle: str, figures: Mapping[str, str], warnings: Sequence[str] = ()) -> Page:
    page = Page(title, subtitle)
    page.key_figures(figures)
    for warning in warnings:
        page.note(warning, "warning")
    return page


def add_failures(page: Page, errors: Sequence[str]) -> None:
    if errors:
        page.heading("Files left out")
        add_rows(page, ("Cause",), [(error,) for error in errors])


def shortener(files: Sequence[str]) -> Callable[[str], str]:
    """Drops the folders that all these files share."""
    folders = zip(*(Path(file).parent.parts for file in files), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, folders)))
    return lambda file: str(Path(*Path(file).parts[shared:]))
