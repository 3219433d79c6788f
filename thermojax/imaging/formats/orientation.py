"""How to turn a sensor's frame so that it stands like the JPEG that the camera drew of it."""

import io
import re
import warnings
from collections.abc import Sequence

import numpy as np

from thermojax.imaging.formats import jpeg

# EXIF's orientation tag with a value that is a turn, in either byte order.
_TURNED = re.compile(rb"\x01\x12\0\x03\0\0\0\x01\0[\3\6\10]|\x12\x01\x03\0\x01\0\0\0[\3\6\10]\0")
_ORIENTATION, _TURNS = 274, {3: 2, 6: 3, 8: 1}
_FRAME_HEADERS = (0xC0, 0xC1, 0xC2)
_SIDE, _LEVELS = 48, 16  # of the small copies that are compared, and the temperatures told apart in them


def quarter_turns(counts: np.ndarray, data: bytes, segments: Sequence[tuple[int, bytes]]) -> int:
    """The `k` of `np.rot90`: from the picture's shape and content, then from its orientation tag."""
    header = next((body for marker, body in segments if marker in _FRAME_HEADERS), b"")
    taller = int.from_bytes(header[1:3]) - int.from_bytes(header[3:5])
    sideways = taller * (counts.shape[0] - counts.shape[1]) < 0
    tags = (body for marker, body in segments if marker == jpeg.APP1 and body.startswith(b"Exif"))
    if not sideways and not any(map(_TURNED.search, tags)):  # decoding would cost more than the rest
        return 0
    from PIL import Image

    small = np.asarray(Image.fromarray(counts.astype(np.float32)).resize((_SIDE, _SIDE)))
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as picture:
            tagged = _TURNS.get(picture.getexif().get(_ORIENTATION, 1), 0)
            picture.draft("RGB", (_SIDE, _SIDE))
            colours = np.asarray(picture.convert("RGB").resize((_SIDE, _SIDE)), float)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return 0  # the temperatures are whole without it
    # Sensors are wider than high, so a tall frame may have been turned already.
    possible = (0,) if not sideways else (3, 1) if taller > 0 else (0, 3, 1)
    stored = max(possible, key=lambda k: _explained(np.rot90(small, k), colours))
    return (stored + tagged) % 4


def _explained(counts: np.ndarray, colours: np.ndarray) -> float:
    """The variance of the colours that is a function of the counts, whichever the palette."""
    fractions = np.linspace(0, 1, _LEVELS)
    edges = np.union1d(np.quantile(counts, fractions), counts.min() + np.ptp(counts) * fractions)
    level = np.digitize(counts.ravel(), edges)
    deviations = (colours - colours.mean((0, 1))).reshape(-1, 3).T
    sums = np.array([np.bincount(level, channel) for channel in deviations])
    return float((sums**2 / np.maximum(np.bincount(level), 1)).sum())
