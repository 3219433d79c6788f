"""Solvers by the names that commands know them by, and word of how far long work has come."""

from typing import Any

from thermojax.cases.schema import suggestion
from thermojax.conduction.exact import Exact
from thermojax.conduction.finite_volume import FiniteVolume
from thermojax.conduction.slab import Slab
from thermojax.conduction.solution import Solver
from thermojax.conduction.solve import best_solver
from thermojax.errors import InputError
from thermojax.progress import Progress, silent


def choose_solver(
    method: str | Solver,
    slab: Slab,
    seed: int = 0,
    progress: Progress = silent,
    tolerance: float | None = None,
) -> Solver:
    if tolerance is not None and method != "pinn":
        raise InputError("tolerance is the PINN's relative error, so it needs the method pinn")
    match method:
        case "auto":
            return best_solver(slab)
        case "exact":
            return Exact()
        case "fv":
            return FiniteVolume()
        case "pinn":
            from thermojax.pinn.mspinn import MSPINN

            return MSPINN(tolerance, seed, callbacks=(lambda state: progress(*_training(state)),))
        case str():
            raise InputError(
                f"no method is called '{method}'; {suggestion(method, ('auto', 'exact', 'fv', 'pinn'))}"
            )
    return method


def _training(state: Any) -> tuple[str, float | None]:
    doing = f"step {state.step}, loss {state.loss:.1e}"
    if state.windows == 1:
        return f"Training: {doing}", None
    return f"Training window {state.window + 1} of {state.windows}: {doing}", state.window / state.windows
