import numpy as np
import pytest
from scipy import ndimage
from skimage.transform import SimilarityTransform, warp

from thermojax.dam.depth.alignment import Aligner

SHAPE = 100, 120
Y, X = np.indices((140, 160))
VOID = ((abs(X - 70) < 22) & (abs(Y - 75) < 14) & (X + Y > 120)) * 1.0
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 1.3, VOID.shape), 1.5)


def view(wall, seed=0, shift=(0, 0), perspective=0.0, **similarity):
    pose = SimilarityTransform(translation=np.add((80, 70), shift), **similarity).params
    pose = (
        pose
        @ [[1, 0, 0], [0, 1, 0], [perspective, 0, 1]]
        @ SimilarityTransform(translation=(-60, -50)).params
    )
    noise = np.random.default_rng(seed).normal(0, 0.02, SHAPE)
    return warp(wall, pose, output_shape=SHAPE, order=3, mode="reflect", clip=False) + noise


@pytest.mark.parametrize(
    ("texture", "contrast", "move"),
    [
        (0, 8, {"shift": (9, -7)}),
        (0, -5, {"shift": (-4, 11)}),
        (1, -5, {"shift": (5, 3), "rotation": 0.35, "scale": 1.15}),
        (1, 8, {"shift": (-6, 2), "rotation": -0.05, "perspective": 8e-4}),
    ],
)
def test_a_frame_is_brought_back_although_its_void_has_changed(texture, contrast, move):
    aligner, later = Aligner(SHAPE), texture * TEXTURE + contrast * ndimage.gaussian_filter(VOID, 3)
    aligner(view(texture * TEXTURE + 2 * ndimage.gaussian_filter(VOID, 2)))
    error = aligner(view(later, 1, **move)) - view(later, 2)
    assert np.isfinite(error).mean() > 0.7
    assert np.nanstd(error) < 0.07


def test_a_still_camera_is_not_resampled_and_a_blank_frame_has_no_place_after_a_void():
    aligner = Aligner(SHAPE)
    for seed, contrast in enumerate((0, 2, 8)):
        frame = view(contrast * ndimage.gaussian_filter(VOID, 1 + seed), seed)
        assert aligner(frame) is frame
    assert aligner(view(0 * VOID)) is None
