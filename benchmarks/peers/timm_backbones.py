"""timm's networks in PyTorch: channels last, in inference mode, eager or traced and frozen."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import timm
import torch

from benchmarks.peers.torch_device import DEVICE


def load(published: str, frozen: bool = False, by_picture: bool = False) -> Callable:
    """From [n, h, w, 3] in [0, 1] to logits. `by_picture` gives each core a picture, as thermojax does."""
    model = timm.create_model(published, pretrained=True).eval().to(DEVICE, memory_format=torch.channels_last)
    settings, cores = model.pretrained_cfg, torch.get_num_threads()
    mean, std = (torch.tensor(settings[name], device=DEVICE) for name in ("mean", "std"))
    if frozen:
        example = torch.zeros(1, *settings["input_size"]).to(DEVICE, memory_format=torch.channels_last)
        model = torch.jit.optimize_for_inference(torch.jit.trace(model, example))

    @torch.inference_mode()
    def logits(x: np.ndarray) -> np.ndarray:
        return model(((torch.from_numpy(x).to(DEVICE) - mean) / std).permute(0, 3, 1, 2)).cpu().numpy()

    if not by_picture:
        return logits
    pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
    return lambda x: np.concatenate(list(pool.map(logits, x[:, None])))
