"""Tell a table's factors from its counters, notes and other responses.

Factors are the columns that are orthogonal to one another. Names decide only what balance cannot: a repeat
counter is orthogonal to every factor too.
"""

import math
import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from thermojax.doe.balance import check_balance, determines, orthogonal, settings, slip
from thermojax.doe.sheet import BLANK, Column, Sheet
from thermojax.errors import InputError

_MOST_LEVELS = 32
_NUMBER = r"(n|no|nr|num|number|id|idx|index|order)"
_RUN = re.compile(
    rf"{_NUMBER}?(run|exp|expt|experiment|trial|test|std|standard|row|case){_NUMBER}?|id|no|nr|"
)
_REPEAT = re.compile(
    rf"{_NUMBER}?(rep|repl|repeat|replica|replicate|replication|repetition|seed)s?{_NUMBER}?"
)
_COUNTER = re.compile(rf"(sample|specimen|measurement|reading|obs|observation|block|fold|day|take){_NUMBER}?")
_REMARK = re.compile(
    r"(note|comment|remark|date|datetime|timestamp)s?|(sn|snr|signaltonoise)(ratio|a\d)?(db)?"
)
_VERDICT = re.compile(r"ok|pass|passed|passfail|fail|failed|status|result|valid|done|converged|accepted")
_OUTCOME = re.compile(rf"0|no?|false|n?ok|ng|good|bad|error|success|{_VERDICT.pattern}", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d{1,4}([./-])\d\d?\1\d{2,4}\b.*")


def find_factors(sheet: Sheet, ignore: Sequence[str] = ()) -> tuple[list[Column], dict[str, str], list[str]]:
    """The factors, why each other column is not one, and notes on the calls that could go either way."""
    left_out = dict.fromkeys(ignore, "ignored on request")
    columns = [column for column in sheet.columns.values() if column.name not in left_out]
    left_out |= {column.name: reason for column in columns if (reason := _plainly_not(sheet, column))}
    columns = [column for column in columns if column.name not in left_out]
    counters = [column for column in columns if _named_as_counter(column)]
    candidates = [column for column in columns if column not in counters]
    notes = []
    for counter in filter(_named_as_counter, sheet.columns.values()):
        for column in _counted_with(counter, candidates):
            candidates.remove(column)
            left_out[column.name] = f"changes with the repeats ({counter.name})"
            notes.append(f"{column.name} changes with the repeats of a run, so it is not taken as a factor.")
    for column in _varying_between_repeats(sheet, counters, candidates):
        candidates.remove(column)
        left_out[column.name] = "differs between the repeats of a run"
        notes.append(f"{column.name} differs between the repeats of a run, so it is not taken as a factor.")
    if not candidates:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in left_out.items())
        raise InputError(f"{sheet.table.path}: no column looks like a factor ({reasons}); name the factors")
    factors = _largest_orthogonal_set(candidates)
    doubtful = []
    for column in candidates:
        if column in factors:
            continue
        if parent := next((f for f in factors if determines(f.codes, column.codes)), None):
            left_out[column.name] = f"follows from {parent.name}"
            notes.append(f"{column.name} follows from {parent.name}, whose figures stand for both.")
        else:
            doubtful.append(column)
    _refuse_damaged_design(sheet, factors, doubtful)
    for column in doubtful:
        left_out[column.name] = "not balanced against the factors"
        if _few_levels(column, factors):
            notes.append(f"{column.name} is not balanced against the factors, so it is not taken as one.")
    for column in counters:
        if BLANK not in column.levels and _fills_a_column(column, factors):
            factors.append(column)
            notes.append(f"{column.name} fills a column of the array, so it is taken as a factor.")
        else:
            left_out[column.name] = "numbers the runs or repeats"
    for counter in counters:
        varying = [factor.name for factor in factors if not determines(counter.codes, factor.codes)]
        if len(factors) - len(varying) > 1:
            notes += [f"{name} varies within a {counter.name}, yet is taken as a factor." for name in varying]
    for column in (sheet.columns[name] for name in left_out if name not in ignore):
        if BLANK in column.levels and len(column.levels) > 1 and _fills_a_column(column, factors):
            notes.append(f"{column.name} is balanced like a factor. If it is one, name its empty level.")
    if not any(_REPEAT.fullmatch(_word(column)) for column in sheet.columns.values()):
        notes += _doubt_unnamed_repeats(sheet, factors)
    _refuse_stray(sheet, factors, counters)
    return [column for column in sheet.columns.values() if column in factors], left_out, notes


def _word(column: Column) -> str:
    return re.sub(r"[\W_º]+", "", column.name.casefold())


def _is_verdict(sheet: Sheet, column: Column) -> bool:
    """The name alone does not tell: "pass" may be a weld's first or second, and "status" wet or dry."""
    if len(column.levels) != 2 or not _VERDICT.fullmatch(_word(column)):
        return False
    place = sheet.table.columns.index
    spelt = any(_OUTCOME.fullmatch(str(level)) for level in column.levels)
    return spelt or place(column.name) > place(sheet.response)


def _plainly_not(sheet: Sheet, column: Column) -> str:
    rows, levels = len(column.codes), column.levels
    if len(levels) == 1:
        return "empty" if levels == [BLANK] else "never changes"
    if BLANK in levels and 3 * column.counts[levels.index(BLANK)] > rows + 1:
        return "often empty"
    if _REMARK.fullmatch(_word(column)) or all(_DATE.fullmatch(str(level)) for level in levels):
        return "a note, date or S/N ratio"
    if _is_verdict(sheet, column):
        return "a verdict on the run"
    if len(levels) > min(rows // 2 + 1, _MOST_LEVELS):
        return "too many different values"
    return ""


def _counts_up(column: Column) -> bool:
    """1, 2, 3 or 0, 1, 2 or R1, R2, R3."""
    digits = [re.sub(r"^[A-Za-z #]+", "", str(level)) for level in column.levels]
    return any(set(digits) == {str(n + start) for n in range(len(digits))} for start in (0, 1))


def _named_as_counter(column: Column) -> bool:
    word = _word(column)
    if _RUN.fullmatch(word) or _COUNTER.fullmatch(word):
        with_gaps = set(column.levels) <= set(range(2 * len(column.levels) + 1))
        return with_gaps or _counts_up(column) or len(column.levels) > 6
    return bool(_REPEAT.fullmatch(word))


def _counted_with(counter: Column, columns: Sequence[Column]) -> list[Column]:
    """The columns that a run or repeat counter shows to be counting repeats under another name."""
    fixed = [column for column in columns if determines(counter.codes, column.codes)]
    if len(fixed) > 1 and len(counter.levels) > 3:
        # A factor crossed with a smaller array is still a factor, unless its values merely count.
        return [
            column for column in columns if _counts_up(column) and orthogonal(counter.codes, column.codes)
        ]
    if len(fixed) < len(columns) and _REPEAT.fullmatch(_word(counter)):
        return [column for column in fixed if determines(column.codes, counter.codes)]
    return []


def _varying_between_repeats(
    sheet: Sheet, counters: Sequence[Column], columns: Sequence[Column]
) -> list[Column]:
    """Where a run and a repeat number tell every row, all the rows of a run have the same settings."""
    repeats = [counter for counter in counters if _REPEAT.fullmatch(_word(counter))]
    for run in (column for column in sheet.columns.values() if _RUN.fullmatch(_word(column))):
        varying = [column for column in columns if not determines(run.codes, column.codes)]
        numbered = any(settings([run, repeat]).max() + 1 == len(sheet.y) for repeat in repeats)
        if numbered and len(columns) - len(varying) > 1:
            fixed = [column for column in columns if column not in varying]
            # One that is unbalanced may be a factor with a typing error, which is reported later.
            return [c for c in varying if all(orthogonal(c.codes, other.codes) for other in fixed)]
    return []


def _largest_orthogonal_set(columns: Sequence[Column]) -> list[Column]:
    fits: dict[Column, set[Column]] = {column: set() for column in columns}
    for a, b in combinations(columns, 2):
        if orthogonal(a.codes, b.codes):
            fits[a].add(b)
            fits[b].add(a)
    # Of a factor and a coarser copy of it, such as "thick: yes or no", the factor has more levels.
    ranked = sorted(columns, key=lambda c: (-len(fits[c]), np.ptp(c.counts) > 0, -len(c.levels)))
    sets = []
    for first in ranked:
        chosen = [first]
        for column in ranked:
            if fits[column].issuperset(chosen):
                chosen.append(column)
        sets.append(chosen)
    return max(sets, key=len)


def _few_levels(column: Column, factors: Sequence[Column]) -> bool:
    return len(column.levels) <= max(5, *(len(factor.levels) for factor in factors))


def _refuse_damaged_design(sheet: Sheet, factors: list[Column], doubtful: Sequence[Column]) -> None:
    """A factor with a typing error or a lost row is unbalanced too, and must not pass for a non-factor."""
    doubtful = [column for column in doubtful if not _VERDICT.fullmatch(_word(column))]
    if len(factors) == 1:
        both = sorted([*factors, *doubtful], key=lambda column: len(column.levels))
        check_balance(sheet, [column for column in both if _few_levels(column, both[:1])])
    for column in doubtful:
        if fault := slip(sheet, column, factors):
            raise fault
    dummies = any(np.ptp(factor.counts) for factor in factors)
    alike = [
        column
        for column in doubtful
        if _few_levels(column, factors)
        and column.counts.min() > 1
        and (dummies or not np.ptp(column.counts))
        and any(orthogonal(column.codes, factor.codes) for factor in factors)
    ]
    if alike or len(factors) == 1 or any(BLANK in factor.levels for factor in factors):
        check_balance(sheet, [*factors, *alike])


def _fills_a_column(column: Column, factors: Sequence[Column]) -> bool:
    """Orthogonal to each factor, yet not repeated in full within every run as a counter would be."""
    crossed = orthogonal(settings(factors), column.codes)
    return not crossed and all(orthogonal(column.codes, factor.codes) for factor in factors)


def _refuse_stray(sheet: Sheet, factors: Sequence[Column], counters: Sequence[Column]) -> None:
    """Two values, such as two operators', are often balanced by habit or by chance."""
    place = sheet.table.columns.index
    for column in factors:
        others = [other for other in factors if other is not column]
        if len(column.levels) > 2 or len(others) < 2:
            continue
        runs = settings(others)
        fraction = runs.max() + 1 < math.prod(len(other.levels) for other in others)
        alone = all(len(other.levels) > 2 for other in others)
        planned = any(determines(counter.codes, column.codes) for counter in counters)
        if alone and fraction and not planned and orthogonal(runs, column.codes) and not _repeated(factors):
            doubt = (
                "takes both its values within every run, so it could be a factor or tell the repeats apart"
            )
        elif max(place(other.name) for other in others) < place(sheet.response) < place(column.name):
            doubt = "is balanced like a factor, but stands after the response like a remark"
        else:
            continue
        raise InputError(
            f"{sheet.table.path}: {column.name} {doubt}; ignore that column, or name the factors"
        )


def _repeated(factors: Sequence[Column]) -> bool:
    return bool(np.bincount(settings(factors)).min() > 1)


def _doubt_unnamed_repeats(sheet: Sheet, factors: Sequence[Column]) -> list[str]:
    """A lone column of 1, 2, ... within every run may be a factor, or a counter with an unfamiliar name."""
    counting = [column for column in factors if _counts_up(column)]
    others = [column for column in factors if column not in counting]
    if len(counting) != 1 or not others or not orthogonal(runs := settings(others), counting[0].codes):
        return []
    name = counting[0].name
    if counting[0].levels[0] == 1 and runs.max() + 1 < math.prod(len(other.levels) for other in others):
        raise InputError(
            f"{sheet.table.path}: {name} counts 1, 2, ... within every run, so it could be a factor or the "
            "repeat's number; ignore that column, or name the factors"
        )
    return [f"{name} is taken as a factor. If it only counts repeats, ignore that column."]
