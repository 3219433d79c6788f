"""One printable HTML file made of headings, key figures, text, notes, tables and pictures."""

import base64
import hashlib
import io
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jinja2

from thermojax.files.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tone = Literal["info", "good", "warning", "serious", "bad"]
_LABEL_SIZE = 0.055  # the room for a mark's label, as a fraction of the picture's longer side
# The only script that a page may run.
_SLIDER = """document.currentScript.parentNode.oninput = function (event) {
  this.querySelectorAll(".shown").forEach((frame, index) => {
    frame.hidden = index + 1 != event.target.value;
    if (!frame.hidden) this.querySelector("output").textContent = frame.alt;
  });
};"""


class Number(str):
    """A number that is already text, such as "≥ 310.0", to be aligned as numbers are."""


def number(value: float | None, format: str = ".2f") -> Number:
    """A table cell in this format, or a dash for what is missing."""
    return Number(f"{value:{format}}" if value is not None and math.isfinite(value) else "–")


class Link(NamedTuple):
    """A table cell that leads to the plate with this anchor."""

    text: str
    anchor: str


class Badge(NamedTuple):
    """A table cell in the colour of a tone."""

    text: str
    tone: Tone


class Mark(NamedTuple):
    """A labelled rectangle on a plate, in fractions of the picture's width and height."""

    label: str
    left: float
    top: float
    width: float
    height: float
    tone: Tone = "info"


class Scale(NamedTuple):
    """A plate's scale bar: RGB colours and labels, each evenly spaced from the bottom to the top.

    `unknown` is the colour of the pixels with no temperature, if the picture has any.
    """

    colours: Sequence[Sequence[int]]
    labels: Sequence[str]
    unknown: Sequence[int] | None = None


@dataclass
class Page:
    """Blocks appear in the order they are added. All text is escaped, so users' text stays text.

    >>> page = Page("Wall 7", "Inspected at noon")
    >>> page.key_figures({"Hottest": "41.2 °C"})
    >>> "41.2 °C" in page.html()
    True
    """

    title: str
    subtitle: str = ""
    blocks: list[dict[str, Any]] = field(default_factory=list, init=False, repr=False)

    def heading(self, text: str) -> None:
        self._add("heading", text=text)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text=text)

    def preformatted(self, text: str) -> None:
        """Text whose lines and spaces matter, such as an input file."""
        self._add("preformatted", text=text)

    def note(self, text: str, tone: Tone = "info") -> None:
        """A boxed remark that the reader should not miss."""
        self._add("note", text=text, tone=tone)

    def key_figures(self, figures: Mapping[str, Any]) -> None:
        """A row of large values, each under its label."""
        self._add("key_figures", figures=[(label, as_text(value)) for label, value in figures.items()])

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str = "") -> None:
        """Columns that hold a number are aligned to the right."""
        rows = list(rows)
        numeric = [any(isinstance(row[i], numbers.Real | Number) for row in rows) for i in range(len(header))]
        cells = [[cell if isinstance(cell, Link | Badge) else as_text(cell) for cell in row] for row in rows]
        self._add("table", header=header, rows=cells, numeric=numeric, caption=caption)

    def figure(self, figure: "Figure", caption: str) -> None:
        """A matplotlib figure. It is drawn now and not kept, so long reports stay small in memory."""
        picture = io.BytesIO()
        figure.savefig(picture, format="png", pil_kwargs={"compress_level": 3})
        self.picture(picture.getvalue(), caption)

    def picture(self, content: bytes, caption: str, media_type: str = "image/png") -> None:
        """An image that is already encoded."""
        self._add("picture", source=_embedded(content, media_type), caption=caption)

    def slider(
        self, overlay: "Figure", box: Sequence[float], frames: Mapping[str, bytes], caption: str
    ) -> None:
        """Labelled PNGs, shown one at a time behind a transparent figure.

        `box` is their left, top, width and height, in fractions of the figure's.
        """
        overlay.savefig(
            picture := io.BytesIO(), format="png", transparent=True, pil_kwargs={"compress_level": 3}
        )
        sources = {label: _embedded(frame, "image/png") for label, frame in frames.items()}
        self._add(
            "slider",
            source=_embedded(picture.getvalue(), "image/png"),
            box=box,
            frames=sources,
            caption=caption,
        )

    def plate(
        self,
        title: str,
        jpeg: bytes,
        aspect: float,
        scale: Scale,
        marks: Sequence[Mark] = (),
        facts: Mapping[str, str] | None = None,
        anchor: str = "",
        photograph: bytes | None = None,
    ) -> None:
        """A titled picture, `aspect` times as wide as high, beside its scale, a JPEG `photograph` and facts.

        The browser draws the marks and the scale, so they print sharply however small the picture is.
        """
        self._add(
            "plate",
            title=title,
            source=_embedded(jpeg, "image/jpeg"),
            aspect=aspect,
            colours=", ".join(map(_hex, scale.colours)),
            unknown=scale.unknown and _hex(scale.unknown),
            labels=scale.labels[::-1],
            marks=list(zip(marks, label_places(marks, aspect), strict=True)),
            facts=facts or {},
            anchor=anchor,
            photograph=photograph and _embedded(photograph, "image/jpeg"),
        )

    @contextmanager
    def together(self) -> Iterator[None]:
        """Blocks added inside are printed on one sheet, if they fit."""
        self._add("open")
        yield
        self._add("close")

    def html(self) -> str:
        environment = jinja2.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        template = (files("thermojax.report") / "page.html").read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(_SLIDER.encode()).digest()).decode()
        return environment.from_string(template).render(page=self, script=_SLIDER, digest=digest)

    def write(self, path: str | Path) -> None:
        with atomic_write(path) as temporary:
            temporary.write_text(self.html(), "utf-8", errors="replace")

    def _add(self, kind: str, **content: Any) -> None:
        self.blocks.append({"kind": kind, **content})


def label_places(marks: Sequence[Mark], aspect: float) -> list[tuple[float, float]]:
    """The middle of each mark's label: the free place nearest one of its corners, inside the picture."""
    wide, high = _LABEL_SIZE * max(1, 1 / aspect), _LABEL_SIZE * max(1, aspect)
    places: list[tuple[float, float]] = []
    for mark in marks:
        right, bottom = mark.left + mark.width, mark.top + mark.height
        choices = [
            (min(max(x, wide / 2), 1 - wide / 2), min(max(y, high / 2), 1 - high / 2))
            for away in (0.6, 1.7, 2.8, 3.9, 5.0)
            for y in (mark.top - away * high, bottom + away * high)
            for x in (mark.left - 0.6 * wide, right + 0.6 * wide)
        ]
        free = (
            (x, y) for x, y in choices if all(abs(x - a) >= wide or abs(y - b) >= high for a, b in places)
        )
        places.append(next(free, choices[0]))
    return places


def _hex(colour: Sequence[int]) -> str:
    return "#" + bytes(map(int, colour)).hex()


def _embedded(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def as_text(value: Any) -> str:
    """Numbers to five significant digits, and a dash for what is missing."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return str(value)
    if isinstance(value, numbers.Real):
        return "–" if math.isnan(value) else f"{float(f'{float(value):.5g}'):.10g}"
    return "–" if value is None else str(value)
