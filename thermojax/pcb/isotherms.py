"""A closed isotherm as a polygon, with corners at column + i row."""

from dataclasses import dataclass

import numpy as np
from skimage import measure


@dataclass(frozen=True)
class Isotherm:
    corners: np.ndarray  # the last repeats the first
    area: float
    centroid: complex
    eccentricity: float  # of the ellipse with the same second moments

    @classmethod
    def through(cls, corners: np.ndarray) -> "Isotherm":
        # Green's theorem, as a sum over the triangles from the first corner to each side.
        a, b = corners[:-1] - corners[0], corners[1:] - corners[0]
        shares = (a.conj() * b).imag / 2
        area = shares.sum()
        if abs(area) < 1e-12:
            return cls(corners, 0.0, complex(corners[0]), 0.0)
        shares, both = shares / area, a + b
        centre = shares @ both / 3
        spread = (shares @ (both * both.conj() - a * b.conj())).real / 6 - abs(centre) ** 2
        stretch = abs(shares @ (both * both - a * b) / 6 - centre**2)
        eccentricity = min(2 * stretch / (spread + stretch), 1) ** 0.5
        return cls(corners, float(abs(area)), complex(corners[0] + centre), float(eccentricity))

    @property
    def circularity(self) -> float:
        """4πA/P² (Eq. 8)."""
        return float(4 * np.pi * self.area / np.abs(np.diff(self.corners)).sum() ** 2) if self.area else 1.0

    def dispersion(self, centre: complex) -> float:
        """The standard deviation over the angle of the distance from `centre` (Eq. 9)."""
        rays = self.corners - centre
        weights = np.abs(np.angle(rays[1:] * rays[:-1].conj())) + 1e-12
        weights, radii = weights / weights.sum(), np.abs(rays[1:] + rays[:-1]) / 2
        return float(np.sqrt(weights @ (radii - weights @ radii) ** 2))


def outline_of(field: np.ndarray, level: float) -> np.ndarray:
    """The longest contour at `level`, in a field whose border is below it and whose peak is above."""
    longest = max(measure.find_contours(field, level, fully_connected="high"), key=len)
    return longest[:, 1] + 1j * longest[:, 0]
