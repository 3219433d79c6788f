"""Where the PyTorch peers work: on the GPU when JAX does."""

import os

import torch

from benchmarks.measure import PLATFORM, skip

_PLATFORM = os.environ.get(PLATFORM, "cpu")
DEVICE = "cuda" if _PLATFORM == "gpu" and torch.cuda.is_available() else "cpu"
if DEVICE == "cuda":
    torch.backends.cudnn.benchmark = True  # as XLA does, it tries each convolution's algorithms
elif _PLATFORM != "cpu":
    skip(f"PyTorch on the {_PLATFORM.upper()}: this build cannot use it, so its rows are from the CPU")
