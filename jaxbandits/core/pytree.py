"""The base of every frozen pytree here."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self, dataclass_transform

import jax
from flax import struct

import jaxbandits.core.forks  # noqa: F401  # Any use of JAX here makes a later fork unsafe.

Params = Mapping[str, Any]
"""A network's variables."""


@dataclass_transform(frozen_default=True, field_specifiers=(struct.field,))
class Node:
    """Subclasses are frozen dataclasses. Fields are leaves, unless `struct.field` says otherwise.

    Flax's `PyTreeNode` would do, but JAX finds two such classes with equally many fields equal.
    In jax 0.10, `jit` then now and again runs the program of one, such as `UCB`, for the other.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        leaves = [field.name for field in fields if field.metadata.get("pytree_node", True)]
        static = [field.name for field in fields if field.name not in leaves]
        keys = [jax.tree_util.GetAttrKey(name) for name in leaves]

        def flatten(node: Node) -> tuple[list[tuple[object, object]], tuple[object, ...]]:
            children = [(key, getattr(node, key.name)) for key in keys]
            return children, tuple(getattr(node, name) for name in static)

        def unflatten(constants: tuple[object, ...], children: Iterable[object]) -> Node:
            return cls(**dict(zip([*static, *leaves], [*constants, *children], strict=True)))

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
