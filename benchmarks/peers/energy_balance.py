"""A plain surface energy balance on a uniform slab, as one would write it with NumPy."""

import numpy as np

SIGMA = 5.670374419e-8


def surface_temperature(times, weather, wall, convection, nodes=81, step=300.0):
    """°C at `times`, in s from the start, by backward Euler with the surface flux of the step before.

    `weather` maps `temp_air`, `temp_dew`, `wind_speed`, `ghi` and `cloud_cover` to their values at `times`,
    and `convection` is the a and b of h = a + b wind. The back is held at the starting temperature.
    """
    steps = np.arange(step, times[-1] + step / 2, step)
    air, dew, wind, ghi, cloud = (
        np.interp(steps, times, weather[name])
        for name in ("temp_air", "temp_dew", "wind_speed", "ghi", "cloud_cover")
    )
    clear = 0.711 + 0.56 * dew / 100 + 0.73 * (dew / 100) ** 2  # Berdahl and Martin (1984)
    sky = (clear + 0.784 * (1 - clear) * cloud) * SIGMA * (air + 273.15) ** 4
    h = convection[0] + convection[1] * wind

    dx = wall.thickness / (nodes - 1)
    storage = np.full(nodes, wall.heat_capacity * dx / step)
    storage[0] /= 2
    differences = np.diff(np.eye(nodes), axis=0)
    matrix = np.diag(storage) + wall.conductivity / dx * differences.T @ differences
    matrix[-1] = storage[-1] * np.eye(nodes)[-1]
    inverse = np.linalg.inv(matrix)

    temperature = np.full(nodes, wall.start)
    surface = [wall.start]
    for i in range(len(steps)):
        radiated = wall.emissivity * (sky[i] - SIGMA * (temperature[0] + 273.15) ** 4)
        heat = storage * temperature
        heat[0] += wall.absorptance * ghi[i] + h[i] * (air[i] - temperature[0]) + radiated
        temperature = inverse @ heat
        surface.append(temperature[0])
    return np.interp(times, [0, *steps], surface)
