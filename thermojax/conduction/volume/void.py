"""A hollow in a wall."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from thermojax.conduction.materials import AirGap, Material
from thermojax.conduction.pytree import Node, Number, Rule, between, is_traced, positive
from thermojax.errors import InputError

CAVITY = AirGap()


class Void(Node):
    """A prism of `material` that replaces the wall from `depth` to `depth + thickness`, in m.

    `footprint[row, column]` is the share of each lateral cell that it covers: 0 to 1, or a boolean mask.
    """

    footprint: Number
    depth: Number
    thickness: Number
    material: Material | AirGap = CAVITY

    def converted(self) -> dict[str, Any]:
        if not isinstance(self.material, Material | AirGap):
            raise InputError(f"material must be a Material or an AirGap, not {self.material!r}")
        if not is_traced(self.footprint) and np.asarray(self.footprint).dtype == bool:
            return self.floats("depth", "thickness") | {"footprint": np.asarray(self.footprint, float)}
        return self.floats("footprint", "depth", "thickness")

    def rules(self) -> Iterable[Rule]:
        # A share that was averaged or resampled may pass its limits by rounding.
        yield between("footprint", self.footprint, -1e-6, 1 + 1e-6)._replace(requirement="between 0 and 1")
        yield positive("depth", self.depth)
        yield positive("thickness", self.thickness)
