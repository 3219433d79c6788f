import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import thermojax as tj
from thermojax.cases import grid, read_case


@given(st.lists(st.floats(1e-4, 50), min_size=1, max_size=30), st.floats(1e-3, 1e9), st.floats(0.01, 1000))
def test_the_default_grid_resolves_layers_and_forcing(thicknesses, duration, cycles):
    period = duration / cycles
    layers = [tj.Layer(thickness, tj.CONCRETE) for thickness in thicknesses]
    slab = tj.Slab(layers, tj.Dirichlet(tj.Sinusoid(0, 1, period)), tj.Flux(0), 0, duration)
    x, t = grid.default_depths(slab), grid.default_times(slab)
    assert set(slab.edges) <= set(x)
    assert np.histogram(x, slab.edges)[0].min() >= 4
    assert (t[0], t[-1], x[0], x[-1]) == (0, duration, 0, slab.thickness)
    assert 0 < np.diff(t).min() <= np.diff(t).max() <= 1.001 * min(period / 24, duration / 48)
    assert len(x) * len(t) < grid.MAX_VALUES


def test_a_thick_wall_gets_points_within_the_daily_skin(examples):
    slab = read_case(examples / "seasons.toml").slab
    assert np.count_nonzero(grid.default_depths(slab) < 0.18) >= 4
    assert np.diff(grid.default_times(slab)).max() == 3600
