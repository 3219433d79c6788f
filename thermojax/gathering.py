"""Threads that each have one frame for a network, served together so that every local device gets one."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np

from thermojax.sharding import Layout, device_count, over_devices, usable_devices


def feeding_threads() -> int | None:
    """How many threads keep several devices busy: one waits for each while another prepares its next row."""
    return 2 * count if (count := device_count(local=True)) > 1 else None


class _Request(NamedTuple):
    kind: Any  # equal for rows that can go into one call
    row: Any
    answer: Future[Any]


class Gathered:
    """`function(shared, row)` compiled, for one row at a time from any thread.

    With several devices, the rows that came in while they were busy go through `over_devices` together. A
    row never waits for company, and has a device to itself, so its answer does not depend on the others.
    """

    def __init__(
        self, function: Callable[[Any, Any], Any], compiler_options: dict[str, Any] | None = None
    ) -> None:
        def of_rows(shared: Any, rows: Any) -> Any:
            answer = function(shared, jax.tree.map(lambda leaf: leaf[0], rows))
            return jax.tree.map(lambda leaf: leaf[None], answer)

        self._alone = jax.jit(function, compiler_options=compiler_options)
        self._spread = over_devices(of_rows, local=True, compiler_options=compiler_options)
        self._turn, self._door = threading.Lock(), threading.Lock()
        self._waiting: list[_Request] = []
        self._placed: tuple[Any, Any, Any] = None, None, None

    def __call__(self, shared: Any, row: Any) -> Any:
        """The answer, as NumPy arrays."""
        return self.begin(shared, row)()

    def begin(self, shared: Any, row: Any) -> Callable[[], Any]:
        """Hands the row in and returns at once. Calling the result waits for the answer."""
        if len(devices := usable_devices(local=True)) == 1:
            with self._turn:  # or each thread would compile it
                answer = self._alone(shared, row)
            return lambda: jax.device_get(answer)
        leaves, structure = jax.tree.flatten(row := jax.tree.map(np.asarray, row))
        owner = devices, [*map(id, jax.tree.leaves(shared))]
        kind = owner, structure, [(leaf.shape, leaf.dtype) for leaf in leaves]
        request = _Request(kind, row, Future())
        with self._door:
            self._waiting.append(request)

        def wait() -> Any:
            with self._turn:
                while not request.answer.done():
                    self._serve(kind, self._replicated(owner, shared), len(devices))
            return request.answer.result()

        return wait

    def _replicated(self, owner: Any, shared: Any) -> Any:
        """Weights are sent to the devices once. The originals are held, so that their ids stay theirs."""
        if self._placed[0] != owner:
            self._placed = owner, shared, Layout(owner[0]).replicate(shared)
        return self._placed[2]

    def _serve(self, kind: Any, shared: Any, most: int) -> None:
        with self._door:
            taken = [request for request in self._waiting if request.kind == kind][:most]
            self._waiting = [one for one in self._waiting if not any(one is other for other in taken)]
        try:
            rows = jax.tree.map(lambda *leaves: np.stack(leaves), *(request.row for request in taken))
            leaves, structure = jax.tree.flatten(self._spread(shared, rows))
        except BaseException as error:
            for request in taken:
                request.answer.set_exception(error)
            raise
        for index, request in enumerate(taken):
            request.answer.set_result(jax.tree.unflatten(structure, [leaf[index] for leaf in leaves]))
