"""Makers' files whose temperatures are not read, and the export to use instead."""

import re
from pathlib import Path

from thermojax.imaging.formats import jpeg

_FLUKE_PARTS = re.compile(rb"Images[/\\]Main[/\\]|(?:CameraInfo|CalibrationData)\.gpbenc")  # in its ZIP
_HIKMICRO_COUNTS = re.compile(rb"HDRI.{8}(?:..\0\0){2}", re.DOTALL)  # then its width and height
_SEARCHED = 2**25  # bytes


def advice(path: Path) -> str | None:
    """What the file is and how to get its temperatures, if it is one of these.

    Older files have no known signature, so here the suffix counts too.
    """
    with path.open("rb") as file:
        data = file.read(_SEARCHED)
    suffix = path.suffix.lower()
    if suffix in (".is2", ".is3") or (data.startswith(b"PK") and _FLUKE_PARTS.search(data)):
        kind, export = "a Fluke IS2 or IS3 file", "SmartView or Fluke Connect as CSV or text"
    elif suffix == ".bmt" or (data.startswith(b"BM") and b"<ToFo" in data):
        kind, export = "a Testo BMT file", "IRSoft as an .xlsx workbook"
    elif data.startswith(jpeg.MAGIC) and _HIKMICRO_COUNTS.search(data):
        kind, export = "a HikMicro radiometric JPEG", "HIKMICRO Analyzer as a CSV temperature matrix"
    else:
        return None
    return f"is {kind}, whose temperatures cannot be read here. Export them from {export}, and read that"
