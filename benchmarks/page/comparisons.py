"""Tables across records: thermojax beside the best peer, and an accelerator beside the CPU."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from benchmarks.measure import Row
from benchmarks.page.numbers import duration, in_seconds, number, written
from benchmarks.page.tables import Patterns, Recorded, markdown
from thermojax.errors import InputError

ERRORS = ("error_k", "relative_l2", "median_relative_l2", "contrast_error_percent", "error_pct")


class Contest(NamedTuple):
    """The peer is the fastest of the other tools whose `error_k` is `within` a limit, or within our own."""

    title: str
    benchmark: str
    task: str
    figure: str = "warm_s"
    ours: str = "thermojax*"
    peers: Patterns = "*"
    within: float | str | None = None


class Result(NamedTuple):
    title: str
    figure: str
    ours: Row
    peer: Row

    def seconds(self, row: Row) -> float:
        return in_seconds(self.figure, row.figures[self.figure])

    @property
    def ratio(self) -> float:
        return self.seconds(self.peer) / self.seconds(self.ours)

    def cell(self, row: Row) -> str:
        shared = [name for name in ERRORS if name in self.ours.figures and name in self.peer.figures]
        errors = [f" ({written(name, row.figures[name], 2)})" for name in shared]
        return duration(self.seconds(row)) + "".join(errors[:1])


def decide(contest: Contest, record: Recorded) -> Result:
    def fastest(rows: list[Row]) -> Row:
        return min(rows, key=lambda row: in_seconds(contest.figure, row.figures[contest.figure]))

    own = record.having(contest.figure, contest.task, contest.ours)
    peers = [row for row in record.having(contest.figure, contest.task, contest.peers) if row not in own]
    if contest.within:
        limit = fastest(own).figures["error_k"] if contest.within == "ours" else contest.within
        peers = [row for row in peers if row.figures["error_k"] <= limit]
    if not peers:
        raise InputError(f"{record.path}: no peer has a figure for {contest.title!r}")
    return Result(contest.title, contest.figure, fastest(own), fastest(peers))


def against_peers(results: Iterable[Result]) -> str:
    lines = [
        [r.title, r.cell(r.ours), r.peer.tool.split(",")[0], r.cell(r.peer), f"{number(r.ratio, 2)}×"]
        for r in results
    ]
    return markdown(["Task", "thermojax", "Best peer", "Its time", "Speed-up"], lines)


def against_cpu(records: Iterable[Recorded], on_cpu: Callable[[str], Recorded | None]) -> str:
    """Each timed row of an accelerator's records, with the same row of the CPU's if there is one."""

    def times(row: Row) -> list[str]:
        names = "cold_s", "case_us" if "case_us" in row.figures else "warm_s"
        return [written(name, row.figures[name]) if name in row.figures else "" for name in names]

    lines = []
    for record in records:
        cpu = on_cpu(record.name)
        same = {(row.task, row.tool): times(row) for row in (cpu.rows if cpu else ())}
        for row in filter(lambda row: any(times(row)), record.rows):
            label = row.task if row.tool == "thermojax" else f"{row.task}: {row.tool}"
            lines.append([f"`{record.name}`", label, *times(row), *same.get((row.task, row.tool), ["", ""])])
    return markdown(["Benchmark", "Task", "Cold", "Warm", "CPU, cold", "CPU, warm"], lines)
