"""Frozen pytrees, and rules on their values that raise on the host and become a flag under `jit`."""

import dataclasses
import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar, dataclass_transform

import jax
import numpy as np

from thermojax.constants import ABSOLUTE_ZERO
from thermojax.errors import InputError
from thermojax.quantities import magnitude

# A float, a NumPy array or a traced JAX array. Their union is of no use to a type checker.
Number: TypeAlias = Any
T = TypeVar("T")


def static(**options: Any) -> Any:
    """Mark a field as structure: it is never traced, and changing it recompiles."""
    return dataclasses.field(metadata={"static": True}, **options)


def is_traced(*trees: Any) -> bool:
    """Whether any value is unknown here, being inside `jit`, `vmap` or `grad`."""
    return any(issubclass(kind, jax.core.Tracer) for kind in set(map(type, jax.tree.leaves(trees))))


def namespace(*values: Any) -> Any:
    """NumPy for values on the host, where a JAX operation would have to compile first."""
    return jax.numpy if is_traced(values) else np


def constant(tree: T) -> T:
    """Without derivatives, and back on the host unless `jit` or `vmap` still hides the values."""

    def stopped(leaf: Any) -> Any:
        leaf = jax.lax.stop_gradient(leaf) if is_traced(leaf) else leaf
        return np.asarray(leaf, float) if isinstance(leaf, jax.Array) and not is_traced(leaf) else leaf

    return jax.tree.map(stopped, tree)


def as_float(value: Any, name: str) -> Number:
    """Floats stay on the host in full precision until a solver picks its own."""
    if type(value) is float:
        return value
    if is_traced(value := magnitude(value, name)):
        return jax.numpy.asarray(value) * 1.0
    array = np.asarray(value)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a number, not {value!r}")
    return array.astype(float) if array.ndim else float(array)


class ValueRule(NamedTuple):
    """`holds` is true wherever `value`, the field called `name`, meets `requirement`."""

    name: str
    value: Number
    holds: Number
    requirement: str


def finite(name: str, value: Number) -> ValueRule:
    return ValueRule(name, value, abs(value) < math.inf, "a finite number")


def positive(name: str, value: Number) -> ValueRule:
    return ValueRule(name, value, (value > 0) & (value < math.inf), "positive and finite")


def non_negative(name: str, value: Number) -> ValueRule:
    return ValueRule(name, value, (value >= 0) & (value < math.inf), "finite and not negative")


def between(name: str, value: Number, low: float, high: float) -> ValueRule:
    return ValueRule(name, value, (value >= low) & (value <= high), f"between {low:g} and {high:g}")


def celsius(name: str, value: Number) -> ValueRule:
    return ValueRule(
        name, value, (value >= ABSOLUTE_ZERO) & (value < math.inf), "finite and above -273.15 °C"
    )


def increasing(name: str, values: Number) -> ValueRule:
    return ValueRule(name, values[..., 1:], values[..., 1:] > values[..., :-1], "strictly increasing")


def require_count(name: str, count: int | None, least: int) -> None:
    if count is not None and not (isinstance(count, Integral) and count >= least and count % 2 == 0):
        raise InputError(f"{name} must be an even whole number, at least {least}, not {count!r}")


def enforce(rules: Iterable[ValueRule], prefix: str = "") -> Number:
    """Raise for a broken rule whose value is known, and return whether the traced ones all hold."""
    valid: Number = True
    for name, value, holds, requirement in rules:
        if holds is True:
            continue
        if isinstance(holds, jax.core.Tracer):
            valid = valid & holds.all()
        elif not np.asarray(holds).all():
            culprit = np.broadcast_to(value, np.shape(holds))[~np.asarray(holds)][0]
            raise InputError(f"{prefix}{name} must be {requirement}, not {culprit:.10g}")
    return valid


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Node:
    """Subclasses are frozen dataclasses and pytrees. Unflattening skips `__post_init__`."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        leaves = [field.name for field in fields if not field.metadata.get("static")]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        keys = [jax.tree_util.GetAttrKey(name) for name in leaves]

        def flatten(node: Node) -> tuple[list[Any], tuple[Any, ...]]:
            values = node.__dict__
            return [values[name] for name in leaves], tuple([values[name] for name in fixed])

        def flatten_with_keys(node: Node) -> tuple[list[Any], tuple[Any, ...]]:
            children, structure = flatten(node)
            return list(zip(keys, children, strict=True)), structure

        def unflatten(structure: tuple[Any, ...], children: Iterable[Any]) -> Node:
            node = object.__new__(cls)
            node.__dict__.update(zip(leaves + fixed, (*children, *structure), strict=True))
            return node

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)

    def __post_init__(self) -> None:
        self.__dict__.update(self.converted())
        enforce(self.rules())

    def converted(self) -> dict[str, Any]:
        """Fields to replace with their canonical form on construction."""
        return {}

    def floats(self, *names: str) -> dict[str, Number]:
        """The named fields as floats, for `converted`."""
        return {name: as_float(getattr(self, name), name) for name in names}

    def rules(self) -> Iterable[ValueRule]:
        """What this node's own values must satisfy."""
        return ()

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def walk(node: Node, prefix: str = "") -> list[tuple[str, Node]]:
    """Every node in a tree, the root first, each with the prefix of its fields' names."""
    found = [(prefix, node)]  # nested generators would take a fifth of a quick solve
    for name, child in node.__dict__.items():
        if type(child) is float:
            continue
        if isinstance(child, Node):
            found += walk(child, f"{prefix}{name}.")
        elif isinstance(child, tuple):
            for index, item in enumerate(child):
                if isinstance(item, Node):
                    found += walk(item, f"{prefix}{name}[{index}].")
    return found


def check(tree: Node) -> Number:
    """`enforce` the rules of a whole tree, which may have been built by unflattening."""
    valid: Number = True
    for prefix, node in walk(tree):
        valid = valid & enforce(node.rules(), prefix)
    return valid
