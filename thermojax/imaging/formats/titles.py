"""What a line of text above a matrix says of its unit."""

import re

from thermojax.imaging.formats.units import unit_named

_FILE_TYPE = r"\.(?:jpe?g|is[23]|csv|txt|seq|csq|fff|tiff?|irg|png|bm[pt]|img|ats)\b"
_FILE_NAME = re.compile(
    rf"(?:\b[a-z]:|\\)[\\/][^\t,;]{{0,260}}?{_FILE_TYPE}|(?<![^\s,;])[^\s,;]*(?:\\[^\s,;]*|{_FILE_TYPE})",
    re.IGNORECASE,
)
_TEMPERATURE = r"\b(?:temp(?:s|[eé]ratur\w{0,2}?)?|values?|data)"
_LABEL = r"(?:units?|scale|einheit|skala|unité|unidad)"
_CLEAR = re.compile(
    # With a sign or word for degrees, or by name.
    r"(?:[°º˚\ufffd*]+ ?|(?<![a-z])(?:deg(?:rees?)?|grad)\.? ?|\b(?-i:o(?=[CF])))([cfk])\b"
    r"|(celsius|fahrenheit)|(?:\bin |[(\[])(kelvin)"
    # A bare letter may name a panel or a block, so it must follow a word that asks for a unit, and end there.
    rf"|(?:{_TEMPERATURE}(?: ?{_LABEL})?\W{{0,4}}(?:in )?|\b{_LABEL} ?[^\w ]\W{{0,3}}|^\W*(?:in )?)"
    r"([cfk]|kelvin)s?(?=[)\]]|\s*[,;|\t\"]|\W*$| from\b)",
    re.IGNORECASE,
)
_NUMBER_BEFORE = re.compile(r"(?<![\w.])\d+(?:[.,]\d+)?[\s,;|\"]*(?:(?:deg\w*|grad|°) ?)?$", re.IGNORECASE)
_NUMBER_AFTER = re.compile(r"[)\]\s:=,;|\"]*-?\d+(?:[.,]\d+)?[\s,;|\"]*$")
_PARAMETER = re.compile(r"ambient|refl|atmos|\bair\b|umgebung", re.IGNORECASE)
_LONE_F = re.compile(r"(?<![^\W\d])F(?![\w/-])|[(\[]f[)\]]|\bin f\b")
_COLUMN_LETTERS = re.compile(r"\W*A\W+B\W+C\b")


def units_in(line: str) -> tuple[set[str], bool]:
    """The units that a line clearly gives the matrix, and whether it may mean °F without saying so.

    A doubtful C or K needs no answer: °C is the default, and kelvin shows in the numbers.

    >>> [units_in(line) for line in ("Temp F", "Panel (F)", "Ambient,68 °F", "Phase C")]
    [({'°F'}, False), (set(), True), (set(), True), (set(), False)]
    """
    if _COLUMN_LETTERS.match(line):
        return set(), False
    text = _FILE_NAME.sub("file", line[:2000]).replace("_", " ").strip()
    clear: set[str] = set()
    others: set[str] = set()
    for found in _CLEAR.finditer(text):
        before = text[: found.start()]
        of_a_value = _NUMBER_BEFORE.search(before[-40:]) or _NUMBER_AFTER.match(text, found.end())
        unit = unit_named(next(filter(None, found.groups())))
        (others if of_a_value or _PARAMETER.search(before) else clear).add(unit)
    return clear, not clear and ("°F" in others or bool(_LONE_F.search(text)))
