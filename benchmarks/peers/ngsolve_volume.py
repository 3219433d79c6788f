"""A box-shaped void in NGSolve: graded hexahedra of high order, one Cholesky factor, and Crank-Nicolson."""

import numpy as np


def surface(wall, void, side, extent, h, ambient, start, times, at, order, rim, substeps):
    """[t, y, x] at the points `at` of the front face. The cells at the void's rim are `rim` m wide."""
    import ngsolve as ng
    from ngsolve.meshes import MakeStructured3DMesh

    (thickness, k, capacity), (depth, gap, k_void, capacity_void) = wall, void
    grown = rim * (3.0 ** np.arange(1, 6) - 1) / 2
    across = np.unique(
        [0, *side - grown[grown < 0.7 * side], side, *side + grown[grown < 0.7 * (extent - side)], extent]
    )
    inwards = np.unique(
        [0, depth - min(rim, depth / 2), depth, depth + gap, depth + 2 * gap, 0.35, thickness]
    )

    def graded(knots, fraction):
        return float(knots[round(fraction * (len(knots) - 1))])

    mesh = MakeStructured3DMesh(
        True,
        *(len(knots) - 1 for knots in (across, across, inwards)),
        mapping=lambda x, y, z: (graded(across, x), graded(across, y), graded(inwards, z)),
    )
    hollow = (
        ng.IfPos(side - ng.x, 1, 0)
        * ng.IfPos(side - ng.y, 1, 0)
        * ng.IfPos((ng.z - depth) * (depth + gap - ng.z), 1, 0)
    )
    space, step = ng.H1(mesh, order=order, dirichlet="top"), (times[1] - times[0]) / substeps
    u, v = space.TnT()
    mass = (capacity + (capacity_void - capacity) * hollow) * 2 / step * u * v * ng.dx
    conduction = (k + (k_void - k) * hollow) * ng.grad(u) * ng.grad(v) * ng.dx + h * u * v * ng.ds("bottom")
    stored, system = (
        ng.BilinearForm(form, symmetric=True).Assemble().mat for form in (mass, mass + conduction)
    )
    inverse, load = (
        system.Inverse(space.FreeDofs(), "sparsecholesky"),
        ng.LinearForm(h * v * ng.ds("bottom")).Assemble().vec,
    )
    rise, points = ng.GridFunction(space), mesh(*(one.ravel() for one in np.meshgrid(at, at, 1e-9)))
    faces, middle = [rise(points)], rise.vec.CreateVector()
    for time in times[:-1]:
        for t in time + step * np.arange(substeps):
            middle.data = stored * rise.vec + float((ambient(t) + ambient(t + step)) / 2 - start) * load
            rise.vec.data *= -1
            rise.vec.data += 2 * inverse * middle
        faces.append(rise(points))
    return start + np.reshape(faces, (len(times), len(at), len(at)))
