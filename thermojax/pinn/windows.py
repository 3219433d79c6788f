"""One time window of any problem, which starts from the field that the window before it ended with."""

from typing import Self, cast

import jax.numpy as jnp
import numpy as np

from thermojax.conduction.pytree import Number
from thermojax.errors import InputError
from thermojax.pinn.domain import Box
from thermojax.pinn.model import PiecewiseModel
from thermojax.pinn.problem import Points, Problem, Region, Site, Term


class Window(Problem):
    """A problem from `start` to `end` of its last axis. The flags are numbers, so that all compile as one."""

    whole: Problem
    before: PiecewiseModel
    start: Number
    end: Number
    is_first: Number
    is_last: Number

    @classmethod
    def of(cls, whole: Problem, index: int, count: int, before: PiecewiseModel) -> Self:
        spans = {(float(box.axes[-1].low), float(box.axes[-1].high)) for box in whole.boxes()}
        if whole.unknowns() or len(spans) > 1:
            raise InputError("windows need a problem without unknowns, whose boxes all span the same time")
        if "low" not in map(_time, whole.terms()):
            raise InputError('windows need an initial condition: a term at the side "low" of the last axis')
        start, end = np.linspace(*spans.pop(), count + 1)[index : index + 2]
        return cls(whole, before, start, end, float(index == 0), float(index == count - 1))

    def boxes(self) -> list[Box]:
        return [
            box.replace(
                axes=(*box.axes[:-1], box.axes[-1].replace(low=self.start, high=self.end)),
                pinned=box.pinned * self.is_first,
            )
            for box in self.whole.boxes()
        ]

    def terms(self) -> list[Term]:
        return [self._within(term) for term in self.whole.terms()]

    def _within(self, term: Term) -> Term:
        def initial(site: Site, *fields: Number) -> Number:
            # Whatever the condition prescribes, be it a value or a rate, is to be as it was before.
            before = map(self.before.field, jnp.asarray(term.owners)[site.member])
            return term.residual(site, *fields) - jnp.where(self.is_first, 0, term.residual(site, *before))

        def final(site: Site, *fields: Number) -> Number:
            return self.is_last * term.residual(site, *fields)

        def measured(site: Site, *fields: Number) -> Number:
            *space, t = site.point
            inside = jnp.clip(t, self.start, self.end)
            return (inside == t) * term.residual(site._replace(point=(*space, inside)), *fields)

        changed = {"low": initial, "high": final, "points": measured}
        return term._replace(residual=changed.get(_time(term), term.residual))


def _time(term: Term) -> str:
    if isinstance(term.where, Points):
        return "points"
    return str(term.patches[0].time if term.patches else cast(Region, term.where)[-1])
