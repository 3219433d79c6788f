"""The two compiled programs of a training: a step of the optimiser, and the score of a batch."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import optax
from flax import nnx

from thermojax.devices import quick_compilation

Loss: TypeAlias = Callable[[Any, Any, jax.Array], jax.Array]  # of the model, a batch and a key
Augment: TypeAlias = Callable[[jax.Array, Any], Any]  # of a key and one example


class State(NamedTuple):
    """Plain arrays. Lists of them pass into `jit` much faster than a model's own tree."""

    weights: list[jax.Array]  # those that are trained
    rest: list[jax.Array]  # frozen weights, running statistics and the dropout's keys
    optimiser: Any


class Steps:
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
        self.step_alone = jax.jit(self._step, donate_argnums=0, **options)
        options |= {"out_shardings": whole} if whole else {}
        self.step = jax.jit(self._step, donate_argnums=0, **options) if whole else self.step_alone
        self.score = jax.jit(self._scored, **options)

    def start(self) -> State:
        """Copies, since a step overwrites its state."""
        parts = nnx.state(self._model, self._filter, ...)
        return jax.jit(self._start, compiler_options=quick_compilation())(*map(jax.tree.leaves, parts))

    def keep(self, state: State) -> None:
        """Put a state's arrays into the model."""
        nnx.update(self._model, *map(jax.tree.unflatten, self._trees, state[:2]))

    def _start(self, weights: list[jax.Array], rest: list[jax.Array]) -> State:
        weights, rest = jax.tree.map(jax.numpy.copy, (weights, rest))
        return State(weights, rest, self._transformation.init(weights))

    def _merge(self, graph: Any, state: State) -> nnx.Module:
        return nnx.merge(graph, *map(jax.tree.unflatten, self._trees, state[:2]))

    def _scored(self, state: State, batch: Any, seed: Any) -> jax.Array:
        return self._score(self._merge(self._scoring, state), batch, jax.random.key(seed))

    def _step(self, state: State, batch: Any, seed: Any, number: Any) -> tuple[State, jax.Array]:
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
        new = jax.tree.map(_like, State(weights, rest, optimiser), state)
        return new, value


def _like(new: jax.Array, old: jax.Array) -> jax.Array:
    return new if new.dtype == old.dtype else new.astype(old.dtype)


def _freeze_statistics(model: nnx.Module, trained: Any) -> None:
    """A batch norm that is not trained keeps its statistics too: the frozen weights after it rely on them."""
    learners = {path[:-1] for path, _ in nnx.to_flat_state(nnx.state(model, trained))}
    for path, module in nnx.iter_modules(model):
        if hasattr(module, "use_running_average") and path not in learners:
            module.use_running_average = True
