"""A training's work on the devices: its batches, the optimiser's step, and the score of a batch."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
import optax
from flax import nnx

from thermojax import programs
from thermojax.devices import quick_compilation
from thermojax.errors import InputError
from thermojax.sharding import DeviceMesh, through_numpy, usable_devices


@dataclass(frozen=True)
class Examples:
    """Examples that are read or made on demand.

    Attributes:
        count: The number of examples.
        take: From an array of indices to a pytree of arrays, with a row for each index.
    """

    count: int
    take: Callable[[np.ndarray], Any]


def as_examples(data: Any, name: str) -> Examples:
    """From a pytree of arrays with a leading axis of examples. JAX arrays stay on their device."""
    if not isinstance(data, Examples):
        leaves = jax.tree.leaves(data)
        counts = {np.shape(leaf)[0] if np.ndim(leaf) else None for leaf in leaves}
        if len(counts) != 1 or None in counts:
            shapes = ", ".join(str(np.shape(leaf)) for leaf in leaves[:8])
            raise InputError(f"{name} must be arrays with the same number of rows; the shapes are {shapes}")
        on_device = all(isinstance(leaf, jax.Array) for leaf in leaves)
        data = Examples(len(leaves[0]), partial(_device_rows if on_device else _rows, data))
    if data.count < 1:
        raise InputError(f"{name} holds no examples")
    return data


def _rows(data: Any, indices: np.ndarray) -> Any:
    return jax.tree.map(lambda leaf: leaf[indices], data)


_device_rows = jax.jit(_rows)


class BatchLayout(DeviceMesh):
    """As many devices as share a batch evenly. Each holds the whole model and its part of the batch.

    Every host gives as many as every other. Where a batch cannot be shared so, each host takes all of it.
    """

    def __init__(self, batch_size: int, local: bool = False) -> None:
        by_host: dict[int, list[Any]] = {}
        for device in usable_devices(local):
            by_host.setdefault(device.process_index, []).append(device)
        groups = [usable_devices(local=True)] if batch_size % len(by_host) else list(by_host.values())
        per_host = batch_size // len(groups)
        each = max(n for n in range(1, min(map(len, groups)) + 1) if per_host % n == 0)
        super().__init__([device for group in groups for device in group[:each]], "examples")
        if self.spans_hosts:  # they connect now, and not after compilations that take each another time
            self.gather(self.split(np.zeros(self.count, np.int32)))

    def share(self, batch: Any) -> Any:
        batch = jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == np.float64 else x, batch)
        even = len(jax.tree.leaves(batch)[0]) % self.count == 0
        return self.split(batch) if even else self.replicate(batch)


def uncommitted(tree: Any) -> Any:
    """Replicated arrays as ordinary ones, which are tied to no device."""
    return jax.tree.map(lambda leaf: through_numpy(leaf, jax.device_put), tree)


def prefetched(examples: Examples, batches: Iterable[np.ndarray], devices: BatchLayout) -> Iterator[Any]:
    """Each batch, fetched and sent while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        waiting = None
        for indices in batches:
            fetching = pool.submit(lambda rows: devices.share(examples.take(rows)), indices)
            if waiting:
                yield waiting.result()
            waiting = fetching
        if waiting:
            yield waiting.result()


Loss: TypeAlias = Callable[[Any, Any, jax.Array], jax.Array]  # of the model, a batch and a key
Augment: TypeAlias = Callable[[jax.Array, Any], Any]  # of a key and one example


class TrainingState(NamedTuple):
    """Plain arrays. Lists of them pass into `jit` much faster than a model's own tree."""

    weights: list[jax.Array]  # those that are trained
    rest: list[jax.Array]  # frozen weights, running statistics and the dropout's keys
    optimiser: Any


class Steps:
    """The two compiled programs of a training: `step` and `score`."""

    def __init__(
        self,
        model: nnx.Module,
        loss: Loss,
        transformation: optax.GradientTransformation,
        *,
        score: Loss | None = None,
        augment: Augment | None = None,
        trainable: Any = nnx.Param,
        whole: jax.sharding.Sharding | None = None,
    ) -> None:
        """On several devices, `whole` keeps the compiler from splitting a weight between them."""
        self._model, self._loss, self._score = model, loss, score or loss
        self._transformation, self._augment = transformation, augment
        self._filter = nnx.All(nnx.Param, trainable)
        model.train()
        _freeze_statistics(model, self._filter)
        self._training = nnx.graphdef(model)
        model.eval()
        self._scoring = nnx.graphdef(model)
        self._trees = [jax.tree.structure(part) for part in nnx.state(model, self._filter, ...)]
        options: dict[str, Any] = {"compiler_options": quick_compilation()}
        options |= {"out_shardings": whole} if whole else {}
        self.step = programs.jit(self._step, donate_argnums=(0,), **options)
        self.score = programs.jit(self._scored, **options)

    def text(self, *arguments: Any) -> str:
        """The program of a `step` on one device."""
        return programs.text_of(self._step, *arguments)

    def start(self) -> TrainingState:
        """Copies, since a step overwrites its state."""
        parts = nnx.state(self._model, self._filter, ...)
        return programs.jit(self._start, compiler_options=quick_compilation())(*map(jax.tree.leaves, parts))

    def keep(self, state: TrainingState) -> None:
        """Put a state's arrays into the model."""
        nnx.update(self._model, *map(jax.tree.unflatten, self._trees, state[:2]))

    def _start(self, weights: list[jax.Array], rest: list[jax.Array]) -> TrainingState:
        weights, rest = jax.tree.map(jax.numpy.copy, (weights, rest))
        return TrainingState(weights, rest, self._transformation.init(weights))

    def _merge(self, graph: Any, state: TrainingState) -> nnx.Module:
        return nnx.merge(graph, *map(jax.tree.unflatten, self._trees, state[:2]))

    def _scored(self, state: TrainingState, batch: Any, seed: Any) -> jax.Array:
        return self._score(self._merge(self._scoring, state), batch, jax.random.key(seed))

    def _step(
        self, state: TrainingState, batch: Any, seed: Any, number: Any
    ) -> tuple[TrainingState, jax.Array]:
        augment_key, loss_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), number))
        if self._augment:
            keys = jax.random.split(augment_key, len(jax.tree.leaves(batch)[0]))
            batch = jax.vmap(self._augment)(keys, batch)

        def objective(weights: list[jax.Array]) -> tuple[jax.Array, list[jax.Array]]:
            model = self._merge(self._training, state._replace(weights=weights))
            value = self._loss(model, batch, loss_key)
            return value, jax.tree.leaves(nnx.state(model, self._filter, ...)[1])

        (value, rest), gradient = jax.value_and_grad(objective, has_aux=True)(state.weights)
        updates, optimiser = self._transformation.update(gradient, state.optimiser, state.weights)
        weights = optax.apply_updates(state.weights, updates)
        # Under float64 a leaf could otherwise come back wider, and the next step would compile again.
        new = jax.tree.map(_like, TrainingState(weights, rest, optimiser), state)
        return new, value


def _like(new: jax.Array, old: jax.Array) -> jax.Array:
    return new if new.dtype == old.dtype else new.astype(old.dtype)


def _freeze_statistics(model: nnx.Module, trained: Any) -> None:
    """A batch norm that is not trained keeps its statistics too: the frozen weights after it rely on them."""
    learners = {path[:-1] for path, _ in nnx.to_flat_state(nnx.state(model, trained))}
    for path, module in nnx.iter_modules(model):
        if hasattr(module, "use_running_average") and path not in learners:
            module.use_running_average = True
