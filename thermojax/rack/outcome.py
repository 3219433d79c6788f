"""What the rack's workflows give back, and how they write it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from thermojax.files.atomic import write_json
from thermojax.files.tables import write_table
from thermojax.imaging.workflows.batch import Failure
from thermojax.rack.folder import PREDICTIONS
from thermojax.report.page import Page
from thermojax.report.sections import left_out, opening

Record: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """What a rack command found.

    `results` is what results.json holds, and `predictions` has the columns of predictions.csv.
    """

    title: str
    headlines: Mapping[str, str]
    results: Record = field(repr=False)
    failures: tuple[Failure, ...] = ()
    predictions: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def figures(self) -> dict[str, str]:
        """The headlines, and how many files were left out."""
        return {**self.headlines, **left_out(len(self.failures))}

    def page(self, subtitle: str) -> Page:
        """The head of the report."""
        return opening(self.title, subtitle, self.figures, self.results["notes"])

    def write(self, folder: Path, page: Page) -> None:
        if self.predictions:
            write_table(folder / PREDICTIONS, self.predictions)
        failures = [failure._asdict() for failure in self.failures]
        write_json(folder / "results.json", self.results | {"failures": failures})
        page.write(folder / "report.html")
