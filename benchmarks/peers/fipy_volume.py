"""A box-shaped void in FiPy: a graded grid, BDF2, and conjugate gradients from an extrapolated guess."""

import numpy as np


def graded(fine, ratio, length):
    """Cell widths that grow from about `fine` and add up to `length`."""
    count = max(round(np.log1p(length * (ratio - 1) / fine) / np.log(ratio)), 1)
    widths = ratio ** np.arange(count)
    return widths * length / widths.sum()


def surface(wall, void, side, extent, h, ambient, start, times, fine, substeps):
    """Lateral cell centres, and the front face [t, row, column] at even `times` from 0.

    `wall` is (thickness, k, ρc), and its back stays at `start`. `void` is (depth, thickness, k, ρc), and
    fills a square of `side` in the corner of one of `extent`. Cells shrink to `fine` at its rim.
    """
    import fipy
    from fipy.solvers.scipy import LinearPCGSolver
    from fipy.solvers.scipy.preconditioners import JacobiPreconditioner

    depth, thickness = void[:2]
    cover, half = graded(fine, 1.2, depth)[::-1], graded(fine, 2.5, thickness / 2)
    dz = np.r_[cover, half, half[::-1], graded(fine, 1.3, wall[0] - depth - thickness)]
    dx = np.r_[graded(fine, 1.12, side)[::-1], graded(fine, 1.12, extent - side)]
    x = np.cumsum(dx) - dx / 2
    footprint = (x[:, None] < side) & (x < side)
    mesh = fipy.Grid3D(dx=dx, dy=dx, dz=dz)
    z = np.cumsum(dz) - dz / 2
    hollow = (((z > depth) & (z < depth + thickness))[:, None, None] & footprint).ravel()
    k, capacity = (
        fipy.CellVariable(mesh, value=np.where(hollow, inside, outside))
        for inside, outside in zip(void[2:], wall[1:], strict=True)
    )
    through = 1 / (1 / h + dz[0] / (2 * wall[1]))
    layer = np.repeat(np.arange(len(dz)), footprint.size)
    front = fipy.CellVariable(mesh, value=(layer == 0) * through / dz[0])
    back = (layer == len(dz) - 1) * 2 * wall[1] / dz[-1] ** 2

    step = (times[1] - times[0]) / substeps
    rise, past = fipy.CellVariable(mesh, value=0.0), fipy.CellVariable(mesh, value=0.0)
    air = fipy.Variable(0.0)
    equation = fipy.ImplicitSourceTerm(1.5 * capacity / step + front + back) == (
        fipy.DiffusionTerm(k.harmonicFaceValue) + capacity / step * past + front * air
    )
    solver = LinearPCGSolver(tolerance=1e-5, criterion="RHS", precon=JacobiPreconditioner())
    # The wall is at rest before the start, which gives the first step its history.
    older, fronts = rise.value.copy(), [np.zeros(footprint.size)]
    for index in range(1, substeps * (len(times) - 1) + 1):
        last = rise.value.copy()
        air.value = ambient(index * step) - start
        past.value, rise.value, older = 2 * last - older / 2, 2 * last - older, last
        equation.solve(rise, solver=solver)
        if index % substeps == 0:
            fronts.append(air.value - through / h * (air.value - rise.value[: footprint.size]))
    return x, start + np.reshape(fronts, (-1, *footprint.shape))
