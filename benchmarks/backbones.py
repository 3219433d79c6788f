"""Backbone inference beside timm's in PyTorch.

Each tool has a process of its own. Cold is from before the imports to the first picture's logits, with the
weights on disk.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measure import (
    Row,
    best_of,
    first_call,
    has_peer,
    has_weights,
    in_fresh_process,
    memory,
    watch_compilation,
)

SIZES = {
    "resnet18.a1_in1k": 224,
    "resnet50.a1_in1k": 224,
    "inception_v3.tv_in1k": 299,
    "vgg16.tv_in1k": 224,
    "swin_tiny_patch4_window7_224.ms_in1k": 224,
}
PEERS = {
    "PyTorch, eager": {},
    "PyTorch, frozen": {"frozen": True},
    "PyTorch, a picture a core": {"frozen": True, "by_picture": True},
}


def run(quick: bool) -> list[Row]:
    if quick:
        return [Row("resnet18, random weights", "thermojax", measured("resnet18.a1_in1k", "random", 1)[0])]
    rows, tools = [], ["thermojax", *(PEERS if has_peer("timm", "torch", "torchvision") else ())]
    for name in filter(has_weights, SIZES):
        found = {tool: in_fresh_process(__name__, "measured", name, tool) for tool in tools}
        for tool, (figures, logits) in found.items():
            if "PyTorch, eager" in found:
                figures["logit_error"] = float(np.abs(np.subtract(logits, found["PyTorch, eager"][1])).max())
            rows.append(Row(name.split(".")[0], tool, figures))
    return rows


def measured(name: str, tool: str, repeats: int = 4) -> tuple[dict[str, float], list]:
    x = np.random.default_rng(0).random((8, SIZES[name], SIZES[name], 3), np.float32)

    def start() -> Callable:
        logits = _loaded(name, tool)
        logits(x[:1])
        return logits

    logits, figures = first_call(start)
    if tool in PEERS:
        figures.pop("compile_s", None)  # only JAX's is measured
    figures["batch_1_ms"] = 1e3 * best_of(lambda: logits(x[:1]), 2 * repeats)
    all_eight = logits(x)
    figures["batch_8_ms"] = 1e3 * best_of(lambda: logits(x), repeats)
    return figures | memory(), all_eight.tolist()


def _loaded(name: str, tool: str) -> Callable:
    if tool in PEERS:
        from benchmarks.peers import timm_backbones

        return timm_backbones.load(name, **PEERS[tool])
    watch_compilation()
    from thermojax import learning

    if tool == "random":
        return learning.compile_backbone(learning.initialise(partial(learning.build_backbone, name)))
    return learning.compile_backbone(learning.load_backbone(name))
