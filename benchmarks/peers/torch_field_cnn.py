"""The field CNN in PyTorch at its best eager settings: channels last, in-place ReLU and fused AdamW."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.peers.torch_device import DEVICE


def _block(convolution: nn.Module) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


def network(width: int) -> nn.Sequential:
    """The encoder, then all that follows the first dropout."""
    widths = [width, 2 * width, 4 * width, 8 * width]
    encoder, decoder = _block(nn.Conv2d(3, width, 3, padding=1, bias=False)), []
    for a, b in pairwise(widths):
        encoder += _block(nn.Conv2d(a, b, 3, stride=2, padding=1, bias=False))
    for a, b in pairwise(widths[::-1]):
        decoder += [nn.Dropout(0.2), *_block(nn.ConvTranspose2d(a, b, 4, stride=2, padding=1, bias=False))]
    whole = nn.Sequential(nn.Sequential(*encoder), nn.Sequential(*decoder, nn.Conv2d(width, 1, 1)))
    return whole.to(DEVICE, memory_format=torch.channels_last)


def _channels_last(pictures: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pictures).to(DEVICE).permute(0, 3, 1, 2)


def training_step(pictures: np.ndarray, temperatures: np.ndarray, width: int) -> Callable[[], float]:
    model, x, truth = network(width), _channels_last(pictures), torch.from_numpy(temperatures).to(DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=1e-5, fused=True)

    def step() -> float:
        optimiser.zero_grad()
        t = model(x)[:, 0]
        around = t[:, 2:, 1:-1] + t[:, :-2, 1:-1] + t[:, 1:-1, 2:] + t[:, 1:-1, :-2]
        loss = functional.mse_loss(t, truth) + (0.1 * (around - 4 * t[:, 1:-1, 1:-1])).square().mean()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def mc_dropout(pictures: np.ndarray, width: int, passes: int, encode_once: bool) -> Callable[[], tuple]:
    """The usual loop over the whole model, or one split by hand so that the encoder runs once."""
    model, x = network(width).eval(), _channels_last(pictures)
    for part in model:
        for place, layer in enumerate(part):
            if isinstance(layer, nn.Dropout):
                layer.train()
            elif isinstance(layer, nn.BatchNorm2d):  # folded into the weights before it
                transpose = isinstance(part[place - 1], nn.ConvTranspose2d)
                part[place - 1] = nn.utils.fuse_conv_bn_eval(part[place - 1], layer, transpose)
                part[place] = nn.Identity()
    model = model.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def spread() -> tuple:
        repeated, start = (model[1], model[0](x)) if encode_once else (model, x)
        answers = torch.stack([repeated(start) for _ in range(passes)])
        return tuple(part.cpu() for part in torch.std_mean(answers, 0, correction=0))

    return spread
