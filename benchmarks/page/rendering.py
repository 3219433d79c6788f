"""Fill the page's template from the records, and draw the plots that it asks for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from benchmarks.measure import ROOT
from benchmarks.page import comparisons, numbers
from benchmarks.page.tables import Column, Recorded
from benchmarks.records import RECORDED
from thermojax.errors import InputError
from thermojax.files.atomic import atomic_folder

PAGE = ROOT / "docs" / "performance.md"
TEMPLATE = Path(__file__).with_name("performance.md.jinja")


class Page(NamedTuple):
    text: str
    plots: dict[str, tuple[str, Any]]  # by file name: a function of `plots`, and its argument


def _newest(records: list[Recorded], name: str) -> Recorded:
    if own := [record for record in records if record.name == name]:
        return max(own, key=lambda record: record.about["date"] or "")
    raise InputError(f"{name}: there is no record from a CPU; run `python -m benchmarks {name} --record`")


def _peers(records: list[Recorded]) -> str:
    versions: dict[str, set[str]] = {}
    for record in records:
        for name, version in record.about["peers"].items():
            versions.setdefault(name, set()).add(".".join(version.split(".")[:2]))
    return ", ".join(f"{name} {' and '.join(sorted(own))}" for name, own in sorted(versions.items()))


def render(folder: Path = RECORDED) -> Page:
    records, plots = [Recorded(path) for path in sorted(folder.glob("*/*.json"))], {}
    on_cpu = {record.name: record for record in records if record.about["platform"] == "cpu"}
    others = [record for record in records if record.about["platform"] != "cpu"]
    cpu: Callable[[str], Recorded] = partial(_newest, list(on_cpu.values()))

    def contest(*arguments: Any, **options: Any) -> comparisons.Result:
        asked = comparisons.Contest(*arguments, **options)
        return comparisons.decide(asked, cpu(asked.benchmark))

    def plot(file: str, caption: str, function: str, argument: Any) -> str:
        plots[file] = function, argument
        return f"![{caption}]({file})"

    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    text = environment.from_string(TEMPLATE.read_text("utf-8")).render(
        records=records,
        on_accelerators=others,
        cpu=cpu,
        column=Column,
        contest=contest,
        against_peers=comparisons.against_peers,
        against_cpu=partial(comparisons.against_cpu, on_cpu=on_cpu.get),
        written=numbers.written,
        plot=plot,
        peers=_peers(records),
    )
    return Page(text, plots)


def write_page(path: Path = PAGE) -> None:
    from benchmarks.page import plots

    page = render()
    with atomic_folder(path.parent) as staging:
        (staging / path.name).write_text(page.text, encoding="utf-8")
        for file, (function, argument) in page.plots.items():
            getattr(plots, function)(argument).savefig(staging / file, metadata={"Software": None})
