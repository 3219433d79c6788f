"""Figures and tables from one record. Tasks and tools are chosen by shell patterns, one or a list."""

import json
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import Row
from benchmarks.page.numbers import in_seconds, written
from thermojax.errors import InputError

Patterns = str | Sequence[str]


class Column(NamedTuple):
    figure: str
    of: Patterns = "*"  # the tools in a table by task, and the tasks in one by tool
    digits: int = 3
    percent: bool = False
    optional: bool = False  # left out if no row has it


def matches(text: str, patterns: Patterns) -> bool:
    return any(fnmatchcase(text, one) for one in ([patterns] if isinstance(patterns, str) else patterns))


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    head, *body = (
        "|" + "".join(f" {cell} |" if cell else " |" for cell in line) for line in (header, *lines)
    )
    return "\n".join([head, "|---" * len(header) + "|", *body])


class Recorded:
    """What is asked of it and is not there raises `InputError`."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem
        self.about: dict[str, Any] = json.loads(path.read_text("utf-8"))
        self.rows = [Row(**row) for row in self.about.pop("rows")]
        if self.about["quick"]:
            raise InputError(f"{path}: a --quick run is no record")

    def select(self, task: Patterns = "*", tool: Patterns = "*") -> list[Row]:
        return [row for row in self.rows if matches(row.task, task) and matches(row.tool, tool)]

    def having(self, figure: str, task: Patterns = "*", tool: Patterns = "*") -> list[Row]:
        if rows := [row for row in self.select(task, tool) if figure in row.figures]:
            return rows
        raise InputError(f"{self.path}: no row of task {task!r} and tool {tool!r} has {figure!r}")

    def values(self, figure: str, task: Patterns = "*", tool: Patterns = "*") -> list[float]:
        return [row.figures[figure] for row in self.having(figure, task, tool)]

    def figure(self, figure: str, task: Patterns = "*", tool: Patterns = "*", **style: Any) -> str:
        return self._cell(Column(figure, **style), self.having(figure, task, tool))

    def table(
        self,
        columns: Mapping[str, Column | str],
        task: Patterns = "*",
        tool: Patterns = "*",
        by: str | None = None,
        names: Mapping[str, str] | None = None,
        heads: Sequence[str] = (),
    ) -> str:
        """A line for each row that has any of the figures, or one for each task or tool, if `by` says so.

        A task or tool that every line shares gets no column. `names` rewords them, and `heads` their titles.
        """
        rows = self.select(task, tool)
        parts, other = ([by], "tool" if by == "task" else "task") if by else (["task", "tool"], "tool")
        cells: dict[str, dict[tuple, str]] = {}
        for title, given in columns.items():
            column, groups = Column(given) if isinstance(given, str) else given, {}
            for row in rows:
                if column.figure in row.figures and matches(getattr(row, other), column.of):
                    groups.setdefault(tuple(getattr(row, part) for part in parts), []).append(row)
            if groups:
                cells[title] = {key: self._cell(column, group) for key, group in groups.items()}
            elif not column.optional:
                raise InputError(f"{self.path}: no row has {column.figure!r}, for the column {title!r}")
        keys = dict.fromkeys(tuple(getattr(row, part) for part in parts) for row in rows)
        lines = [key for key in keys if any(key in column for column in cells.values())]
        shown = [index for index in range(len(parts)) if len({key[index] for key in lines}) > 1] or [0]
        body = []
        for before, key in zip([None, *lines], lines, strict=False):
            labels = [(names or {}).get(key[index], key[index]) for index in shown]
            if len(shown) == 2 and before and before[0] == key[0]:
                labels[0] = ""
            body.append([*labels, *(column.get(key, "") for column in cells.values())])
        return markdown([*(heads or [parts[index].title() for index in shown]), *cells], body)

    def _cell(self, column: Column, rows: list[Row]) -> str:
        """Of several ways to run a peer, the fastest stands for it."""
        name = column.figure
        if len(rows) > 1 and in_seconds(name, 1) is None:
            raise InputError(f"{self.path}: {name!r} is in several rows, such as {rows[0].task!r}")
        row = rows[0] if len(rows) == 1 else min(rows, key=lambda row: in_seconds(name, row.figures[name]))
        text = written(name, row.figures[name], column.digits, column.percent)
        spread = row.figures.get(f"sd_{name}")
        return f"{text.split()[0]} ± {written(name, spread, 2, column.percent)}" if spread else text
