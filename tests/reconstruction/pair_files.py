"""Pictures and matrices as users have them, drawn with matplotlib's colours and none of the package."""

import struct

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy import ndimage

from tests.imaging import flir_writer

SHAPE = (120, 160)


def scene(seed, low=20.0, high=60.0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(SHAPE), 7)
    return (low + (high - low) * (0.03 + 0.94 * (noise - noise.min()) / np.ptp(noise))).astype(np.float32)


def picture(celsius, low=20.0, high=60.0, bar=True):
    """Linear in radiance, as cameras draw it."""
    signal = 1 / np.expm1(1430 / (np.r_[low, high, celsius.ravel()] + 273.15))
    level = ((signal[2:] - signal[0]) / (signal[1] - signal[0])).reshape(celsius.shape)
    rgb = colormaps["turbo"](level, bytes=True)[..., :3].copy()
    if bar:
        rgb[18:102, 146:158] = 0
        rgb[20:100, 148:156] = colormaps["turbo"](np.linspace(1, 0, 80), bytes=True)[:, None, :3]
    return rgb


def write_pair(stem, seed, low=20.0, high=60.0, bar=True):
    stem.parent.mkdir(parents=True, exist_ok=True)
    celsius = scene(seed, low, high)
    Image.fromarray(picture(celsius, low, high, bar)).save(f"{stem}.png")
    np.save(f"{stem}.npy", celsius)
    return celsius


def write_radiometric(path, celsius, rgb, low=20.0, high=60.0):
    record, (cold, hot) = bytearray(flir_writer.camera_record()), flir_writer.to_counts([low, high])
    struct.pack_into("<ii", record, 0x338, round((cold + hot) / 2), round(hot - cold))
    pixels = flir_writer.pixel_record(np.rint(flir_writer.to_counts(celsius)))
    path.write_bytes(
        flir_writer.wrap(flir_writer.block([(0x20, 1, bytes(record)), (1, *pixels)]), picture=rgb)
    )
