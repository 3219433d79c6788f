"""Two ways to join frames with OpenCV alone: a chain of SIFT homographies, and its stitcher."""

import itertools
import time
from collections.abc import Sequence

import cv2
import numpy as np


def as_bytes(frame: np.ndarray) -> np.ndarray:
    """Each frame on its own scale, so that drift does not hide its detail."""
    low, high = np.percentile(frame[::4, ::4], [1, 99])
    return (255 * np.clip((frame - low) / (high - low), 0, 1)).astype(np.uint8)


def chain(frames: Sequence[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each frame's homography to the first, and the frame less its median difference from the one before."""
    sift, contrast = cv2.SIFT.create(), cv2.createCLAHE(3)
    features = [sift.detectAndCompute(contrast.apply(as_bytes(frame)), None) for frame in frames]
    homographies, levelled = [np.eye(3)], [frames[0]]
    for ((theirs, known), (ours, new)), frame in zip(itertools.pairwise(features), frames[1:], strict=True):
        matches = [a for a, b in cv2.BFMatcher().knnMatch(new, known, 2) if a.distance < 0.75 * b.distance]
        points = np.float32([[ours[m.queryIdx].pt, theirs[m.trainIdx].pt] for m in matches])
        if (
            len(matches) < 4
            or (step := cv2.findHomography(points[:, 0], points[:, 1], cv2.RANSAC)[0]) is None
        ):
            break
        warped = cv2.warpPerspective(frame, step, frame.shape[::-1], borderValue=np.nan)
        homographies.append(homographies[-1] @ step)
        levelled.append(frame - np.nanmedian(warped - levelled[-1]))
    return homographies, levelled


def best_stitch(frames: Sequence[np.ndarray]) -> dict[str, float]:
    """The frames placed and the seconds of the settings that place the most, and of those the fastest.

    The stitcher gives an 8-bit picture, not temperatures. Its mode for flat scenes is used.
    """
    contrast = cv2.createCLAHE(3)
    pictures = [cv2.cvtColor(contrast.apply(as_bytes(frame)), cv2.COLOR_GRAY2BGR) for frame in frames]
    outcomes = []
    for megapixels, confidence in itertools.product((0.08, 0.6), (1.0, 0.5)):
        stitcher = cv2.Stitcher.create(cv2.Stitcher_SCANS)
        stitcher.setRegistrationResol(megapixels)
        stitcher.setPanoConfidenceThresh(confidence)
        stitcher.setSeamEstimationResol(0.01)
        start = time.perf_counter()
        try:
            placed = len(stitcher.component()) if stitcher.stitch(pictures)[0] == cv2.Stitcher_OK else 0
        except cv2.error:
            placed = 0
        outcomes.append({"placed": placed, "warm_s": time.perf_counter() - start})
    return min(outcomes, key=lambda outcome: (-outcome["placed"], outcome["warm_s"]))
