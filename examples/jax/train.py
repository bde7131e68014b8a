"""Data-parallel training with JAX. Each device sees its own data; all learn the same line.

muster run --num-nodes 4 -- python train.py
"""

import functools
import os

import jax
import jax.numpy as jnp


@functools.partial(jax.pmap, axis_name="devices")
def step(line: jax.Array, x: jax.Array) -> jax.Array:
    gradient = jax.grad(lambda p: jnp.square(p[0] * x + p[1] - (3 * x + 1)).mean())(line)
    return line - 0.2 * jax.lax.pmean(gradient, "devices")


def main() -> None:
    if "JAX_COORDINATOR_ADDRESS" in os.environ:
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        jax.distributed.initialize(num_processes=size, process_id=rank)
    else:
        jax.distributed.initialize()  # on TPUs, the runtime finds its own peers

    rank, devices = jax.process_index(), jax.local_device_count()
    x = jax.random.normal(jax.random.key(rank), (devices, 256))
    line = jnp.zeros((devices, 2))
    for _ in range(50):
        line = step(line, x)

    add = jax.pmap(lambda value: jax.lax.psum(value, "devices"), axis_name="devices")
    ranks = add(jnp.full(devices, rank / devices)).addressable_data(0).item()
    slope, offset = line.addressable_data(0).ravel().tolist()
    print(
        f"rank {rank} of {jax.process_count()}: y = {slope:.2f}x + {offset:.2f}, "
        f"ranks add up to {ranks:.0f}"
    )


if __name__ == "__main__":
    main()
