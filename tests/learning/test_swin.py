import csv
from pathlib import Path

import huggingface_hub as hub
import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax

from thermojax import learning
from thermojax.learning.backbones import BACKBONES
from thermojax.learning.backbones.swin import WindowAttention

WINDOW, HEADS, WIDTH = 4, 2, 6


def attended(layer, x, shift):
    """Pixel by pixel: each attends to those of its shifted window that did not wrap round the map."""
    h, w, _ = x.shape
    padded = np.zeros((h + -h % WINDOW, w + -w % WINDOW, WIDTH))
    padded[:h, :w] = np.roll(x, (-shift, -shift), (0, 1))
    projected = padded @ np.asarray(layer.qkv.weight).T + np.asarray(layer.qkv.bias)
    q, k, v = np.moveaxis(projected.reshape(*padded.shape[:2], 3, HEADS, -1), 2, 0)
    table = np.asarray(layer.relative_position_bias_table).reshape(2 * WINDOW - 1, 2 * WINDOW - 1, HEADS)
    row, column = np.indices(padded.shape[:2])
    cell = np.dstack([row // WINDOW, column // WINDOW, row >= len(row) - shift, column >= len(row.T) - shift])
    y = np.zeros_like(x)
    for i, j in np.ndindex(h, w):
        near = (cell == cell[i, j]).all(2)
        bias = table[i - row[near] + WINDOW - 1, j - column[near] + WINDOW - 1]
        weights = softmax((k[near] * q[i, j]).sum(2) / np.sqrt(WIDTH / HEADS) + bias, 0)
        y[i, j] = (weights[..., None] * v[near]).sum(0).ravel()
    return np.roll(y, (shift, shift), (0, 1)) @ np.asarray(layer.proj.weight).T + np.asarray(layer.proj.bias)


@pytest.mark.parametrize(("shape", "shift"), [((5, 8), 0), ((8, 12), 2), ((3, 10), 1)])
def test_window_attention_is_that_of_plain_numpy(shape, shift):
    rng = np.random.default_rng(shift)
    graph, state = nnx.split(
        nnx.eval_shape(lambda: WindowAttention(WIDTH, HEADS, WINDOW, shift, nnx.Rngs(0)))
    )
    layer = nnx.merge(graph, jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape), state))
    x = rng.normal(size=(2, *shape, WIDTH))
    expected = [attended(layer, picture, shift) for picture in x]
    np.testing.assert_allclose(nnx.jit(lambda layer, x: layer(x))(layer, x), expected, atol=1e-9)


def test_stages_and_logits_are_timms_where_windows_are_padded():
    published = BACKBONES["swin_t"].published
    if not isinstance(hub.try_to_load_from_cache(f"timm/{published}", "model.safetensors"), str):
        pytest.skip(f"timm/{published} is not in the cache")
    _, *rows = csv.reader((Path(__file__).parents[1] / "data" / "swin_features.csv").read_text().splitlines())
    x = np.random.default_rng(0).random((1, int(rows[0][0]), int(rows[0][1]), 3), np.float32)

    outputs = nnx.jit(lambda model, x: [*model.stages(x), model(x)])
    for found, row in zip(outputs(learning.load_backbone("swin_t"), x), rows, strict=True):
        picked = np.ravel(found)[np.linspace(0, found.size - 1, 8).astype(int)]
        np.testing.assert_allclose(picked, np.array(row[3:], float), atol=1e-3)
