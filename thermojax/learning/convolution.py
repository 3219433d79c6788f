"""Convolutions of [n, h, w, channels] arrays by kernels [kh, kw, in, out].

On a CPU, XLA is fast only at matrix products and plain forward convolutions; its own gradients and
transposed convolutions are several times slower. So there each of those is rewritten in the fast forms.
Other platforms keep XLA's operations. A convolution, its transpose and its kernel gradient are the three
derivatives of one trilinear form, so both layers need only `_gather`, `_scatter` and `_correlate`.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from thermojax.errors import InputError
from thermojax.learning import winograd
from thermojax.learning.streaming import in_groups

Pair = tuple[int, int]

THIN_CHANNELS = 4  # a picture's own; too few to fill a vector register
GROUP_PIXELS = 4096  # enough rows for a matrix product to run at full speed


class _Geometry(NamedTuple):
    """Pixel i of the coarse array meets pixel i · stride - padding + tap of the fine one, on each axis."""

    fine: Pair
    coarse: Pair
    taps: Pair
    stride: Pair
    padding: Pair


def pair(value: int | Pair) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[1])


def convolve(x: jax.Array, kernel: jax.Array, stride: int | Pair = 1, padding: int | Pair = 0) -> jax.Array:
    """What PyTorch's `conv2d` computes. It has reverse-mode derivatives only."""
    x, stride, padding = _checked(x, kernel), pair(stride), pair(padding)
    fine, taps = (x.shape[1], x.shape[2]), (kernel.shape[0], kernel.shape[1])
    h, w = ((n + 2 * p - k) // s + 1 for n, p, k, s in zip(fine, padding, taps, stride, strict=True))
    if min(h, w) < 1:
        raise InputError(f"x: {fine} pixels are too few for a kernel of {taps} with padding {padding}")
    return _gather(_Geometry(fine, (h, w), taps, stride, padding), x, kernel)


def convolve_transposed(x: jax.Array, kernel: jax.Array, stride: int | Pair = 2) -> jax.Array:
    """PyTorch's `conv_transpose2d`, with the padding that gives exactly `stride` times the size."""
    x, (sh, sw) = _checked(x, kernel), pair(stride)
    (_, h, w, _), (kh, kw, _, _) = x.shape, kernel.shape
    padding = ((kh - sh + 1) // 2, (kw - sw + 1) // 2)
    at = _Geometry((h * sh, w * sw), (h, w), (kh, kw), (sh, sw), padding)
    # Transformed out here, where `mc_dropout` can see that once is enough.
    tiled = winograd.transformed(lax.stop_gradient(kernel)) if winograd.pays(x, kernel, at.stride) else None
    return _scatter(at, x, kernel.swapaxes(2, 3), tiled)


def _checked(x: jax.Array, kernel: jax.Array) -> jax.Array:
    if x.ndim != 4 or x.shape[3] != kernel.shape[2]:
        raise InputError(f"x: shape {x.shape} is not [n, h, w, {kernel.shape[2]}]")
    return jnp.asarray(x, kernel.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _gather(at: _Geometry, fine: jax.Array, kernel: jax.Array) -> jax.Array:
    """The convolution, from the fine array to the coarse."""
    return _by_platform(_gather_on_cpu, _gather_plainly, at, fine, kernel)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scatter(at: _Geometry, coarse: jax.Array, kernel: jax.Array, tiled: jax.Array | None) -> jax.Array:
    """The transpose of `_gather` in the fine array. `tiled` is the kernel in Winograd's form, if any."""
    if tiled is not None:
        return _mapped(at, lambda x: winograd.enlarged(x, tiled), coarse)
    return _by_platform(_scatter_on_cpu, _scatter_plainly, at, coarse, kernel)


def _correlate(at: _Geometry, fine: jax.Array, coarse: jax.Array) -> jax.Array:
    """The transpose of `_gather` in the kernel."""
    return _by_platform(_correlate_on_cpu, _correlate_plainly, at, fine, coarse)


_gather.defvjp(
    lambda at, fine, kernel: (_gather(at, fine, kernel), (fine, kernel)),
    lambda at, kept, coarse: (_scatter(at, coarse, kept[1], None), _correlate(at, kept[0], coarse)),
)
_scatter.defvjp(
    lambda at, coarse, kernel, tiled: (_scatter(at, coarse, kernel, tiled), (coarse, kernel)),
    lambda at, kept, fine: (_gather(at, fine, kept[1]), _correlate(at, fine, kept[0]), None),
)

_Form = Callable[[_Geometry, jax.Array, jax.Array], jax.Array]


@partial(jax.jit, static_argnums=(0, 1, 2))
def _by_platform(on_cpu: _Form, plainly: _Form, at: _Geometry, a: jax.Array, b: jax.Array) -> jax.Array:
    return lax.platform_dependent(a, b, cpu=partial(on_cpu, at), default=partial(plainly, at))


def _slide(x: jax.Array, kernel: jax.Array, stride: Pair, before: Pair, size: Pair) -> jax.Array:
    """XLA's convolution, padded or cropped at the far sides to give `size` pixels."""
    pads = [
        (p, (m - 1) * s + k - n - p)
        for p, m, s, k, n in zip(before, size, stride, kernel.shape[:2], x.shape[1:3], strict=True)
    ]
    return lax.conv_general_dilated(x, kernel, stride, pads, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _gather_plainly(at: _Geometry, fine: jax.Array, kernel: jax.Array) -> jax.Array:
    return _slide(fine, kernel, at.stride, at.padding, at.coarse)


def _scatter_plainly(at: _Geometry, coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    like = jax.ShapeDtypeStruct((len(coarse), *at.fine, kernel.shape[2]), coarse.dtype)
    return jax.linear_transpose(lambda fine: _gather_plainly(at, fine, kernel), like)(coarse)[0]


def _correlate_plainly(at: _Geometry, fine: jax.Array, coarse: jax.Array) -> jax.Array:
    like = jax.ShapeDtypeStruct((*at.taps, fine.shape[3], coarse.shape[3]), fine.dtype)
    return jax.linear_transpose(partial(_gather_plainly, at, fine), like)(coarse)[0]


def _slide_widely(x: jax.Array, kernel: jax.Array, stride: Pair, before: Pair, size: Pair) -> jax.Array:
    """`_slide`. Few channels leave vector units idle, so neighbouring pixels become further channels."""
    (h, w), (_, kw, _, channels) = size, kernel.shape
    if kernel.shape[:2] == stride == (1, 1) and before == (0, 0) and size == x.shape[1:3]:
        return x * kernel[0, 0] if x.shape[3] == 1 else x @ kernel[0, 0]
    thin = x.shape[3] <= THIN_CHANNELS
    together = math.gcd(w, 4 if channels <= 8 else 2 if channels <= 16 or thin else 1)
    if together == 1 or kw == 1 or h * w < GROUP_PIXELS:
        return _slide(x, kernel, stride, before, size)
    shifts = [(i * stride[1], (together - 1 - i) * stride[1]) for i in range(together)]
    wide = jnp.concatenate([jnp.pad(kernel, ((0, 0), shift, (0, 0), (0, 0))) for shift in shifts], 3)
    y = _slide(x, wide, (stride[0], stride[1] * together), before, (h, w // together))
    return y.reshape(len(x), h, w, channels)


def _gather_on_cpu(at: _Geometry, fine: jax.Array, kernel: jax.Array) -> jax.Array:
    return _mapped(at, lambda x: _slide_widely(x, kernel, at.stride, at.padding, at.coarse), fine)


def _scatter_on_cpu(at: _Geometry, coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    """The sub-pixel form: each phase of the fine grid is a forward convolution with its own taps."""
    (sh, sw), (h, w), channels = at.stride, at.fine, kernel.shape[2]
    size = (-(-h // sh), -(-w // sw))

    def phase(x: jax.Array, row: int, column: int) -> jax.Array:
        (down, top), (across, left) = divmod(row + at.padding[0], sh), divmod(column + at.padding[1], sw)
        own = kernel[top::sh, left::sw][::-1, ::-1].swapaxes(2, 3)
        if not own.size:
            return jnp.zeros((len(x), *size, channels), x.dtype)
        return _slide_widely(x, own, (1, 1), (own.shape[0] - 1 - down, own.shape[1] - 1 - across), size)

    def interleaved(x: jax.Array) -> jax.Array:
        rows = [jnp.concatenate([phase(x, i, j) for j in range(sw)], 3) for i in range(sh)]
        whole = jnp.concatenate(rows, 2)
        return whole.reshape(len(x), size[0] * sh, size[1] * sw, channels)[:, :h, :w]

    def shuffled(x: jax.Array) -> jax.Array:
        """Where all phases have as many taps, they are the channels of one convolution."""
        (th, tw), (top, left) = (at.taps[0] // sh, at.taps[1] // sw), at.padding
        own = kernel.reshape(th, sh, tw, sw, channels, -1)[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4)
        (down, top), (across, left) = divmod(top, sh), divmod(left, sw)
        m, n = -(-(h + top) // sh), -(-(w + left) // sw)
        before = (th - 1 - down, tw - 1 - across)
        y = _slide_widely(x, own.reshape(th, tw, x.shape[3], -1), (1, 1), before, (m, n))
        y = y.reshape(len(x), m, n, sh, sw * channels).swapaxes(2, 3)
        return y.reshape(len(x), m * sh, n * sw, channels)[:, top : top + h, left : left + w]

    return _mapped(at, interleaved if at.taps[0] % sh or at.taps[1] % sw else shuffled, coarse)


def _correlate_on_cpu(at: _Geometry, fine: jax.Array, coarse: jax.Array) -> jax.Array:
    size = _group_size(at, len(fine))
    return in_groups(lambda _, *parts: (None, _correlate_group(at, *parts)), size, fine, coarse)[1]


def _group_size(at: _Geometry, pictures: int) -> int:
    """How many pictures to take at once. Padded and reordered copies of a few stay in the cache."""
    if pictures * math.prod(at.fine) <= 8 * GROUP_PIXELS:
        return pictures
    most = max(1, GROUP_PIXELS // math.prod(at.coarse))
    return max(n for n in range(1, most + 1) if pictures % n == 0)


def _mapped(at: _Geometry, function: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    size = len(x) if at.taps == (1, 1) else _group_size(at, len(x))
    return in_groups(lambda _, part: (function(part), None), size, x)[0]


def _correlate_group(at: _Geometry, fine: jax.Array, coarse: jax.Array) -> jax.Array:
    (kh, kw), (sh, sw), (h, w), (top, left) = at.taps, at.stride, at.coarse, at.padding
    far = [(h - 1) * sh + kh - at.fine[0] - top, (w - 1) * sw + kw - at.fine[1] - left]
    padded = lax.pad(fine, fine.dtype.type(0), [(0, 0, 0), (top, far[0], 0), (left, far[1], 0), (0, 0, 0)])
    pixels, ins, outs = len(fine) * h * w, fine.shape[3], coarse.shape[3]
    taps = [
        (..., slice(i, i + (h - 1) * sh + 1, sh), slice(j, j + (w - 1) * sw + 1, sw))
        for i, j in product(range(kh), range(kw))
    ]
    # One side has to be transposed. The barriers keep XLA from folding that into the product, which is slow.
    if ins <= THIN_CHANNELS:
        planes = lax.optimization_barrier(jnp.moveaxis(padded, 3, 0))
        rows = jnp.concatenate([planes[tap].reshape(ins, pixels) for tap in taps])
        return (rows @ coarse.reshape(pixels, outs)).reshape(kh, kw, ins, outs)
    rows = lax.optimization_barrier(coarse.reshape(pixels, outs).T)
    products = [rows @ padded[*tap, :].reshape(pixels, ins) for tap in taps]
    return jnp.stack(products).reshape(kh, kw, outs, ins).swapaxes(2, 3)
