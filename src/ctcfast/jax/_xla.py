"""The loss as a step of a compiled program: a handler on the CPU or an NVIDIA GPU, and otherwise a callback.

The arrays are the logits, the labels and the two masks. The results are the losses, and the gradient if it is wanted.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec, Sharding

from .. import _cpu
from .._arguments.arrays import Array
from .._arguments.options import Options
from .._arguments.problem import read_problem
from .._arguments.views import batch_of
from .._runtime.threads import may_hold_a_dead_team
from . import _gpu, _handler, _host

Results = tuple[jax.Array, ...]
Shardings = tuple[NamedSharding, ...]

_TARGET = "ctcfast_loss"


@cache
def has_handler() -> bool:
    """Registers it. XLA refuses a handler whose version of the interface it has dropped."""
    try:
        jax.devices("cpu")  # or XLA would refuse it later, and fail to start
        jax.ffi.register_ffi_target(_TARGET, _handler.capsule(), platform="cpu")
    except RuntimeError:
        return False
    return True


def call(options: Options, with_grad: bool, *arrays: jax.Array) -> Results:
    threads = 1 if may_hold_a_dead_team() else _cpu.allowed_threads(None)

    def on_cpu(logits: jax.Array, labels: jax.Array, *masks: jax.Array) -> Results:
        handler = _mappable(_TARGET, options, with_grad, threads)
        return _typed_like(handler(logits, _as_int32(labels), *(mask.astype(np.float32) for mask in masks)), arrays)

    def on_gpu(logits: jax.Array, labels: jax.Array, *masks: jax.Array) -> Results:
        labels = _as_int32(labels)
        frames, lengths, is_bad = _gpu.read_labels(options.blank, logits.shape[-1], labels, *masks)
        handler = _mappable(_gpu.TARGET, options, with_grad, 1)
        losses, *grad = _typed_like(handler(logits, labels, frames, lengths), arrays)
        return jnp.where(is_bad, np.nan, losses), *grad

    def by_callback(*arrays: jax.Array) -> Results:
        compute, types = partial(_host.compute_traced, options, with_grad), _result_types(arrays[0], with_grad)
        return _typed_like(jax.pure_callback(compute, types, *arrays, vmap_method="broadcast_all"), arrays)

    routes = {"cpu": on_cpu} if has_handler() else {}
    has_sizes = all(isinstance(size, int) for array in arrays for size in array.shape)  # as the workspace needs
    if has_sizes and _gpu.is_ready(arrays[0].dtype.name):
        routes["cuda"] = on_gpu
    results: Results = jax.lax.platform_dependent(*arrays, **routes, default=by_callback)
    return results


compiled_call = jax.jit(call, static_argnums=(0, 1))


def _as_int32(labels: jax.Array) -> jax.Array:
    """Any that don't fit saturate, and so stay out of range. So do fractions."""
    if jnp.issubdtype(labels.dtype, jnp.floating):
        labels = jnp.where((labels == labels.round()) & (abs(labels.astype(np.float32)) < 2.0**31), labels, -1)
    elif labels.size and not np.can_cast(labels.dtype, np.int32):
        labels = labels.clip(max(np.iinfo(labels.dtype).min, -(2**31)), 2**31 - 1)
    return labels.astype(np.int32)


def _result_types(logits: jax.Array, with_grad: bool) -> tuple[jax.ShapeDtypeStruct, ...]:
    """Where sharding is part of an array's type, the results are sharded over the batch as the logits are."""
    sharding = jax.typeof(logits).sharding
    by_item = _by_item(sharding.mesh, sharding, logits.ndim) if _is_sharded_by_type(logits) else None
    shapes = [logits.shape[:-2], logits.shape] if with_grad else [logits.shape[:-2]]
    return tuple(jax.ShapeDtypeStruct(shape, logits.dtype, sharding=by_item) for shape in shapes)


def _is_sharded_by_type(array: jax.Array) -> bool:
    return any(axis is not None for axis in jax.typeof(array).sharding.spec)


def _by_item(mesh: Mesh | AbstractMesh, of_logits: Sharding | None, rank: int) -> NamedSharding:
    """Logits whose sharding isn't known by the mesh's names count as whole on every device."""
    spec = of_logits.spec if isinstance(of_logits, NamedSharding) else PartitionSpec()
    return NamedSharding(mesh, PartitionSpec(*spec[: rank - 2]))


def placed_like(results: Results, logits: jax.Array) -> Results:
    """For concrete arrays. A result's type has to be that of its tangent."""
    sharding = logits.sharding
    if not (isinstance(sharding, NamedSharding) and _is_sharded_by_type(logits)):
        return results
    return tuple(jax.device_put(result, _by_item(sharding.mesh, sharding, logits.ndim)) for result in results)


def _typed_like(results: Sequence[jax.Array], arrays: Sequence[jax.Array]) -> Results:
    """To JAX, results from outside are the same on all shards. Adding empty sums shards them as the arrays are."""
    logits, *rest = arrays
    zeros = logits[..., :0, :0].sum((-2, -1)) + sum(array[..., :0].astype(logits.dtype).sum(-1) for array in rest)
    return results[0] + zeros, *(grad + zeros[..., None, None] for grad in results[1:])


@cache
def _mappable(target: str, options: Options, with_grad: bool, threads: int) -> Callable[..., Results]:
    """A handler takes any number of batch axes, so `vmap` only adds one."""
    mappable = jax.custom_batching.custom_vmap(_shardable(target, options, with_grad, threads))

    @mappable.def_vmap
    def add_axis(size: int, mapped: Sequence[bool], *arrays: jax.Array) -> tuple[Results, tuple[bool, ...]]:
        pairs = zip(arrays, mapped, strict=True)
        results = mappable(*(array if is_mapped else jax.lax.broadcast(array, (size,)) for array, is_mapped in pairs))
        return results, (True,) * len(results)

    return mappable


def _shardable(target: str, options: Options, with_grad: bool, threads: int) -> Callable[..., Results]:
    """Each device takes its own items, and gathers those that are split along another axis."""

    def request(logits: jax.Array) -> Array:
        no_items = batch_of(np.empty((0, 0, logits.shape[-1]), np.float32), True)
        return _handler.request(read_problem(no_items, [], None, None, options), threads)

    def handle(logits: jax.Array, *rest: jax.Array) -> Results:
        types, attribute = _result_types(logits, with_grad), request(logits)
        scratch = [_gpu.workspace_type(attribute, with_grad, logits, rest[0])] if target == _gpu.TARGET else []
        return tuple(jax.ffi.ffi_call(target, [*types, *scratch])(*rest, logits, request=attribute)[: len(types)])

    def of_results(mesh: Mesh, arguments: Sequence[jax.ShapeDtypeStruct], results: object) -> Shardings:
        return (_by_item(mesh, arguments[0].sharding, arguments[0].ndim),) * (2 if with_grad else 1)

    def partition(
        mesh: Mesh, arguments: Sequence[jax.ShapeDtypeStruct], results: object
    ) -> tuple[Mesh, Callable[..., Results], Shardings, Shardings]:
        shardings = of_results(mesh, arguments, results)
        return mesh, handle, shardings, shardings[:1] * len(arguments)

    shardable = custom_partitioning(handle)
    lengths = "..., ..." if target == _gpu.TARGET else "... t, ... l"  # the CPU's handler takes the masks
    rule = f"... t v, ... l, {lengths} -> ..." + (", ... t v" if with_grad else "")
    shardable.def_partition(partition, of_results, sharding_rule=rule)
    return lambda *arrays: tuple(shardable(*arrays))
