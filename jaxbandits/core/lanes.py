"""A `vmap` that keeps the mapped axis last in every intermediate array.

A CPU vectorises only along the last axis. `jax.vmap` puts the runs first, so with ten arms nearly
everything is scalar code. This maps one traced operation at a time instead, and each run gets a
SIMD lane. It changes layouts, never the logic: policies are written for one task, as always.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core

_Running = tuple[jax.Array, Sequence[jax.Array]]  # Which lanes are active, and their carry.

# Any other operation is mapped by `jax.vmap` between two transposes: slower, and as correct.
_ELEMENTWISE = frozenset(
    (
        *("abs", "add", "div", "max", "min", "mul", "neg", "pow", "rem", "sub", "clamp"),
        *("eq", "ge", "gt", "le", "lt", "ne", "and", "or", "xor", "select_n"),
        *("shift_left", "shift_right_logical"),
    )
)


class _Value(NamedTuple):
    """An array, and whether it has the lanes as an extra last axis."""

    array: Any
    is_mapped: bool


def map_lanes[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """`jax.vmap(function, in_axes=-1, out_axes=-1)`, with another layout inside."""

    def mapped(*arguments: P.args, **_: P.kwargs) -> T:
        leaves = jax.tree.leaves(arguments)
        one = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape[:-1], leaf.dtype), arguments
        )
        traced, result = jax.make_jaxpr(function, return_shape=True)(*one)
        lanes = _Lanes(leaves[0].shape[-1])
        outputs = lanes.call(traced, [_Value(leaf, True) for leaf in leaves])
        return jax.tree.unflatten(jax.tree.structure(result), map(lanes.spread, outputs))

    return mapped


class _Lanes(NamedTuple):
    size: int

    def spread(self, value: _Value) -> jax.Array:
        shape = jnp.shape(value.array)
        if value.is_mapped:
            return value.array
        return jax.lax.broadcast_in_dim(value.array, (*shape, self.size), range(len(shape)))

    def call(self, traced: core.ClosedJaxpr, arguments: Sequence[_Value]) -> list[_Value]:
        program = traced.jaxpr
        values: dict[core.Var, _Value] = dict(zip(program.invars, arguments, strict=True))
        values |= {
            v: _Value(c, False) for v, c in zip(program.constvars, traced.consts, strict=True)
        }

        def read(variable: core.Var | core.Literal) -> _Value:
            if isinstance(variable, core.Literal):
                return _Value(variable.val, False)
            return values[variable]

        @functools.cache
        def stored(variable: core.Var) -> _Value:
            return _Value(jax.lax.optimization_barrier(values[variable].array), True)

        for equation in program.eqns:
            inputs = [
                stored(variable)
                if isinstance(variable, core.Var)
                and values[variable].is_mapped
                and _is_reused(variable, equation)
                else read(variable)
                for variable in equation.invars
            ]
            values.update(zip(equation.outvars, self._apply(equation, inputs), strict=True))
        return [read(variable) for variable in program.outvars]

    def _apply(self, equation: core.JaxprEqn, inputs: list[_Value]) -> list[_Value]:
        primitive, arrays = equation.primitive, [value.array for value in inputs]

        def bind(*operands: Any) -> Any:
            outputs = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
            return outputs if primitive.multiple_results else [outputs]

        if not any(value.is_mapped for value in inputs):
            return [_Value(output, False) for output in bind(*arrays)]
        if primitive.name == "jit":
            return self.call(equation.params["jaxpr"], inputs)
        outputs: Sequence[jax.Array]
        if primitive.name == "while":
            outputs = self._loop(equation.params, inputs)
        elif primitive.name in _ELEMENTWISE:
            shape = (*shape_of(equation.outvars[0]), self.size)
            outputs = bind(*(jnp.broadcast_to(self.spread(value), shape) for value in inputs))
        elif primitive.name == "concatenate":
            outputs = bind(*map(self.spread, inputs))
        elif primitive.name == "pad" and not inputs[1].is_mapped:
            outputs = [
                jax.lax.pad(arrays[0], arrays[1], (*equation.params["padding_config"], (0, 0, 0)))
            ]
        elif primitive.name == "dot_general" and _is_plain_product(equation, inputs):
            kernel, rows = arrays
            outputs = bind(kernel, rows.reshape(len(rows), -1))
            outputs = [outputs[0].reshape(*kernel.shape[:-1], *rows.shape[1:])]
        elif primitive.name == "dynamic_update_slice" and not any(v.is_mapped for v in inputs[2:]):
            whole, part = map(self.spread, inputs[:2])
            outputs = bind(whole, part, *arrays[2:], jnp.zeros_like(arrays[2]))
        else:
            axes = tuple(-1 if value.is_mapped else None for value in inputs)
            outputs = jax.vmap(bind, axes, -1)(*arrays)
        return [_Value(output, True) for output in outputs]

    def _loop(self, params: dict[str, Any], inputs: list[_Value]) -> Sequence[jax.Array]:
        """A `while_loop` until every lane is done. Those that are done keep their carry."""
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

        def evaluate(
            name: str, constants: list[_Value], carry: Sequence[jax.Array]
        ) -> list[jax.Array]:
            arguments = [*constants, *(_Value(array, True) for array in carry)]
            return [self.spread(output) for output in self.call(params[name], arguments)]

        def with_condition(carry: Sequence[jax.Array]) -> _Running:
            return evaluate("cond_jaxpr", inputs[:first], carry)[0], carry

        def step(running: _Running) -> _Running:
            is_active, carry = running
            advanced = evaluate("body_jaxpr", inputs[first:second], carry)
            return with_condition(
                [jnp.where(is_active, *pair) for pair in zip(advanced, carry, strict=True)]
            )

        start = with_condition([self.spread(value) for value in inputs[second:]])
        return jax.lax.while_loop(lambda running: running[0].any(), step, start)[1]


def shape_of(variable: core.Var | core.Literal) -> tuple[int, ...]:
    """Of a value in a traced program."""
    return getattr(variable.aval, "shape", ())


def _is_plain_product(equation: core.JaxprEqn, inputs: list[_Value]) -> bool:
    """Whether it is a shared matrix times each lane's array."""
    is_matmul = equation.params["dimension_numbers"] == (((1,), (0,)), ((), ()))
    return is_matmul and not inputs[0].is_mapped and inputs[0].array.ndim == 2


def _is_reused(variable: core.Var | core.Literal, equation: core.JaxprEqn) -> bool:
    """Whether an input is best computed apart, before the operation that reads it many times.

    XLA would compute it again for each element that it is broadcast to, or inside the reshape
    that precedes a matrix product, which does not vectorise.
    """
    name = equation.primitive.name
    if name == "broadcast_in_dim" or name in _ELEMENTWISE:
        return math.prod(shape_of(variable)) < math.prod(shape_of(equation.outvars[0]))
    return name == "dot_general"
