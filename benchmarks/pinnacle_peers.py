"""DeepXDE and jinns on the seven problems of `pinnacle`, each until its time is up.

THERMOJAX_PEER_SECONDS sets the time for one problem, compilation included. The default is 30.
"""

import importlib
import os

from benchmarks import pinnacle
from benchmarks.measure import Figures, Row, has_peer, in_fresh_process

PEERS = {"DeepXDE": "deepxde", "jinns": "jinns"}


def theirs(name: str, package: str, budget_s: float) -> Figures:
    variant = importlib.import_module(f"benchmarks.peers.{package}_shapes").Variant(budget_s)
    return pinnacle.score(name, variant) | {"budget_s": budget_s}


def run(quick: bool) -> list[Row]:
    budget_s = float(os.environ.get("THERMOJAX_PEER_SECONDS", 30))
    return [
        Row(name, tool, in_fresh_process(__name__, "theirs", name, package, budget_s))
        for tool, package in PEERS.items()
        if not quick and has_peer(package)
        for name in pinnacle.names()
    ]
