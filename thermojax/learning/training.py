"""The one training loop, with its plan and its checkpoints."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx

from thermojax import hosts
from thermojax.errors import ComputationError, InputError
from thermojax.files import checkpoints
from thermojax.files.atomic import PathLike
from thermojax.files.fingerprint import fingerprint
from thermojax.files.staging import is_staged
from thermojax.learning.steps import (
    Augment,
    BatchLayout,
    Examples,
    Loss,
    Steps,
    TrainingState,
    as_examples,
    prefetched,
    uncommitted,
)
from thermojax.progress import Progress
from thermojax.sharding import is_key

KIND, VERSION = "thermojax training checkpoint", 1
SAVE_INTERVAL = 30.0  # s; a killed process loses no more than this
_AHEAD = 4  # steps that may wait on the device, which bounds their batches' memory


@dataclass(frozen=True)
class Plan:
    """The length, batches and optimiser of a training.

    Attributes:
        epochs: The most passes over the training examples.
        batch_size: The examples in each step.
        learning_rate: A schedule, or a number that decays to zero along a cosine.
        weight_decay: AdamW's decoupled weight decay.
        warmup: The fraction of the steps over which a numeric learning rate is first reached.
        patience: For early stopping, the epochs allowed without a better validation score.
        clip: For gradient clipping, the largest global norm.
        seed: The random seed.
        optimiser: From the learning rate's schedule to an optax optimiser. By default, AdamW.
    """

    epochs: int = 100
    batch_size: int = 8
    learning_rate: float | optax.Schedule = 1e-3
    weight_decay: float = 1e-5
    warmup: float = 0.0
    patience: int | None = None
    clip: float | None = None
    seed: int = 0
    optimiser: Callable[[optax.Schedule], optax.GradientTransformation] | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "patience"):
            if (count := getattr(self, name)) is not None and (count != int(count) or count < 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {count}")
        if not callable(self.learning_rate) and not 0 < self.learning_rate < math.inf:
            raise InputError(f"learning_rate must be above 0, not {self.learning_rate}")
        if not 0 <= self.weight_decay < math.inf:
            raise InputError(f"weight_decay must be 0 or more, not {self.weight_decay}")
        if not 0 <= self.warmup < 1:
            raise InputError(f"warmup is a fraction of the steps, from 0 to below 1, not {self.warmup}")
        if self.clip is not None and not self.clip > 0:
            raise InputError(f"clip must be above 0, not {self.clip}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}")

    def schedule(self, steps: int) -> optax.Schedule:
        """The learning rate at each step of a training of `steps` in all."""
        if callable(self.learning_rate):
            return self.learning_rate
        rising = int(self.warmup * steps)
        return optax.warmup_cosine_decay_schedule(
            self.learning_rate / (rising + 1), self.learning_rate, rising, steps
        )

    def transformation(self, steps: int) -> optax.GradientTransformation:
        """The optimiser, with any gradient clipping, for a training of `steps` in all."""
        schedule = self.schedule(steps)
        update = (
            self.optimiser(schedule)
            if self.optimiser
            else optax.adamw(schedule, weight_decay=self.weight_decay)
        )
        return optax.chain(optax.clip_by_global_norm(self.clip), update) if self.clip else update


@dataclass(frozen=True)
class History:
    """The losses and scores of a training, by epoch.

    Attributes:
        training: The mean loss of each epoch.
        validation: The score after each epoch; empty without validation data.
        best_epoch: The index of the epoch whose weights the model has.
        resumed_at: The steps that a checkpoint had done.
    """

    training: np.ndarray
    validation: np.ndarray
    best_epoch: int
    resumed_at: int = 0

    def record(self) -> dict[str, Any]:
        """As results.json holds it."""
        curves = {name: np.asarray(getattr(self, name)).tolist() for name in ("training", "validation")}
        return curves | {"best_epoch": self.best_epoch, "resumed_at": self.resumed_at}


class _Run(NamedTuple):
    """All that a checkpoint keeps."""

    state: TrainingState
    best: TrainingState
    done: int  # steps
    losses: np.ndarray  # summed over each epoch
    scores: np.ndarray  # infinite where there is none


def train(
    model: nnx.Module,
    loss: Loss,
    data: Any,
    plan: Plan | None = None,
    *,
    validation: Any = None,
    score: Loss | None = None,
    augment: Augment | None = None,
    trainable: Any = nnx.Param,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
) -> History:
    """Minimise `loss(model, batch, key)`, and leave `model` at its best epoch, in evaluation mode.

    Each batch is split over the devices of all hosts, which must all make this call with the same data.

    Args:
        model: The network, which is changed in place.
        loss: From the model, a batch and a random key to a scalar.
        data: A pytree of arrays with a row for each example, or `Examples`.
        plan: The epochs, batch size and optimiser. By default `Plan()`.
        validation: Held-out examples, like `data`. Without them the best epoch is the last.
        score: Like `loss`, which is its default. The best epoch has the lowest mean on `validation`.
        augment: Data augmentation, from a key and one example to another. It runs on the device.
        trainable: An NNX filter of the weights to train.
        checkpoint: The file from which an interrupted training resumes. It is deleted at the end.
        progress: Is told the epoch and its loss.
    """
    plan = plan or Plan()
    examples = as_examples(data, "the training data")
    held_out = None if validation is None else as_examples(validation, "the validation data")
    if plan.patience and not held_out:
        raise InputError("patience needs validation data")
    size = min(plan.batch_size, examples.count)
    per_epoch = examples.count // size
    total = plan.epochs * per_epoch
    devices = BatchLayout(size)
    options = {"score": score, "augment": augment, "trainable": trainable}
    whole = devices.whole if devices.count > 1 else None
    steps = Steps(model, loss, plan.transformation(total), whole=whole, **options)
    state = steps.start()
    path, digest = None if checkpoint is None else Path(checkpoint), ""
    if path or devices.spans_hosts:
        digest = _fingerprint(steps, state, plan, [*filter(None, (examples, held_out))], size)
    state = devices.replicate(state)
    run = _Run(state, _copy(state), 0, np.zeros(plan.epochs), np.full(plan.epochs, np.inf))
    if path and path.exists():
        run = _load(path, digest, run)
        run = run._replace(state=devices.replicate(run.state), done=int(run.done))
    if devices.spans_hosts and len(set(hosts.exchange(f"training {digest}", str(run.done)))) > 1:
        raise InputError(f"{path}: not every host has this checkpoint; keep it in a folder that they share")
    resumed_at, saved = run.done, monotonic()

    def save() -> None:
        if path and hosts.is_first_host():
            _save(path, digest, run)

    def exhausted() -> bool:
        stale = run.done // per_epoch - 1 - int(run.scores.argmin())
        return plan.patience is not None and stale >= plan.patience

    def stopping() -> bool:
        """Hosts stop at the same step, since one cannot finish a step without the others."""
        if not devices.spans_hosts:
            return interrupted.is_set()
        return run.done % _AHEAD == 0 and "True" in hosts.exchange("step", str(interrupted.is_set()))

    pending: list[tuple[int, jax.Array]] = []
    with _held_interrupts(bool(path)) as interrupted:
        for batch in prefetched(examples, _order(examples.count, size, plan, run.done), devices):
            if exhausted():
                break
            epoch = run.done // per_epoch
            state, value = steps.step(run.state, batch, np.uint32(plan.seed), np.uint32(run.done))
            run = run._replace(state=state, done=run.done + 1)
            pending.append((epoch, value))
            ended = run.done % per_epoch == 0
            stop = stopping()
            due = path and (stop or monotonic() - saved > SAVE_INTERVAL)
            while len(pending) > (0 if ended or due else _AHEAD):
                _record(run.losses, *pending.pop(0))
            if ended and held_out:
                run.scores[epoch] = _mean_score(steps, state, held_out, size, devices)
                if run.scores.argmin() == epoch:
                    run = run._replace(best=_copy(state))
            if due:
                save()
                saved = monotonic()
                if stop:
                    if devices.spans_hosts:
                        hosts.meet("checkpoint saved")
                    raise KeyboardInterrupt
            if progress:
                progress(_status(run, epoch, per_epoch), run.done / total)

    epochs = run.done // per_epoch
    if held_out and not np.isfinite(run.scores.min()):
        raise ComputationError("the validation score was never finite; check the validation data")
    steps.keep(uncommitted(run.best if held_out else run.state._replace(optimiser=None)))
    if path and is_staged(path):  # `workflow.run_training` deletes it once the results are published
        save()
    elif path and hosts.is_first_host():
        path.unlink(missing_ok=True)
    best = int(run.scores.argmin()) if held_out else epochs - 1
    return History(run.losses[:epochs] / per_epoch, run.scores[: epochs if held_out else 0], best, resumed_at)


@jax.jit
def _copy(state: TrainingState) -> TrainingState:
    return jax.tree.map(jax.numpy.copy, state._replace(optimiser=None))


def _order(count: int, size: int, plan: Plan, done: int) -> Iterator[np.ndarray]:
    """The batches after the first `done`. The few examples that fill no batch differ from epoch to epoch."""
    first, skipped = divmod(done, count // size)
    for epoch in range(first, plan.epochs):
        shuffled = np.random.default_rng([plan.seed, epoch]).permutation(count)
        yield from shuffled[: count - count % size].reshape(-1, size)[skipped if epoch == first else 0 :]


def _record(losses: np.ndarray, epoch: int, value: jax.Array) -> None:
    losses[epoch] += float(value)
    if not np.isfinite(losses[epoch]):
        raise ComputationError(
            f"the loss is {losses[epoch]} in epoch {epoch + 1}; check the data, or lower the learning rate"
        )


def _mean_score(
    steps: Steps, state: TrainingState, examples: Examples, size: int, devices: BatchLayout
) -> float:
    # Equal batches, where the count allows it, need one compilation and not two.
    size = next((n for n in range(size, size // 4, -1) if examples.count % n == 0), size)
    batches = np.split(np.arange(examples.count), range(size, examples.count, size))
    values = [
        float(steps.score(state, batch, np.uint32(number)))
        for number, batch in enumerate(prefetched(examples, batches, devices))
    ]
    return float(np.nan_to_num(np.average(values, weights=[*map(len, batches)]), nan=np.inf, posinf=np.inf))


def _fingerprint(steps: Steps, state: TrainingState, plan: Plan, sets: list[Examples], size: int) -> str:
    """Of the starting weights, a sample of the examples, and the step's program with all its constants.

    The program is one device's, so that a training can resume with more or fewer.
    """
    samples = [part.take(np.linspace(0, part.count - 1, size).astype(int)) for part in sets]
    one = BatchLayout(1, local=True)
    arguments = one.replicate(state), one.share(samples[0]), np.uint32(0), np.uint32(0)
    program = steps.text(*arguments)
    settings = [plan.epochs, plan.patience, plan.seed, *(part.count for part in sets)]
    return fingerprint(_arrays((state, samples)), settings, program)


def _arrays(tree: Any) -> list[np.ndarray]:
    return [np.asarray(jax.random.key_data(x) if is_key(x) else x) for x in jax.tree.leaves(tree)]


def _save(path: Path, digest: str, run: _Run) -> None:
    with checkpoints.create(path, KIND, VERSION, digest) as file:
        checkpoints.write_arrays(file, _arrays(run))


def _load(path: Path, digest: str, template: _Run) -> _Run:
    other = "a training with other data or settings, or of another release; repeat those to go on"
    with checkpoints.open_own(path, KIND, VERSION, digest, other) as file:
        found = checkpoints.read_arrays(file)
    leaves, tree = jax.tree.flatten(template)
    if len(found) != len(leaves):
        raise InputError(f"{path}: this checkpoint is damaged; delete it to start again")

    def like(array: Any, leaf: Any) -> Any:
        return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf)) if is_key(leaf) else array

    return jax.tree.unflatten(tree, map(like, found, leaves))


def _status(run: _Run, epoch: int, per_epoch: int) -> str:
    status = f"Epoch {epoch + 1} of {len(run.losses)}"
    if last := run.done // per_epoch:
        status += f": loss {run.losses[last - 1] / per_epoch:.4g}"
        if np.isfinite(run.scores[last - 1]):
            status += f", held out {run.scores[last - 1]:.4g}"
    return status


@contextmanager
def _held_interrupts(wanted: bool) -> Iterator[threading.Event]:
    """Note a first interrupt, so that the step in hand can end and be saved. A second is raised at once."""
    interrupted = threading.Event()

    def note(*_: Any) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    held = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if wanted
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) is signal.default_int_handler
    ]
    for number in held:
        signal.signal(number, note)
    try:
        yield interrupted
    finally:
        for number in held:
            signal.signal(number, signal.default_int_handler)
