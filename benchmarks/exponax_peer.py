"""The jets flow in Exponax, for `solver.py`. Prints seconds per snapshot and member.

Every choice favours Exponax: start-up, compilation and spin-up are not timed, the state stays in
Fourier space, nothing is written, and the faster of two ways to batch members is reported.
"""

import sys
import time

import exponax
import jax
import jax.numpy as jnp

SPACING = 0.06


class Jets(exponax.stepper.KolmogorovFlowVorticity):
    def _build_linear_operator(self, derivative):
        laplacian = (derivative**2).sum(0, keepdims=True)
        waves = -20 * derivative[:1] / jnp.where(laplacian == 0, 1, laplacian)
        return super()._build_linear_operator(derivative) + waves


def main(grid, members, snapshots):
    # Exponax dealiases by dropping a third of its modes, so it needs 3/2 the points to keep ours.
    points, steps = 3 * grid // 2, round(6 * grid / 64)
    stepper = Jets(2, 2 * jnp.pi, points, SPACING / steps, diffusivity=1 / 500, order=4)
    derivative = exponax.spectral.build_derivative_operator(2, 2 * jnp.pi, points)
    laplacian = (derivative**2).sum(0, keepdims=True)
    to_fields = jnp.concatenate(
        [jnp.ones_like(laplacian), derivative / jnp.where(laplacian == 0, 1, laplacian)]
    )

    def snapshot(state, _):
        state = jax.lax.fori_loop(0, steps, lambda _, s: stepper.step_fourier(s), state)
        fields = jnp.fft.irfft2(to_fields * state)
        return state, (fields.max((1, 2)), fields.min((1, 2)))

    def member(state):
        return jax.lax.scan(snapshot, state, length=snapshots)[1]

    states = jnp.fft.rfft2(jax.random.normal(jax.random.key(0), (members, 1, points, points)))
    best = float("inf")
    for run in (jax.vmap(member), lambda states: jax.lax.map(member, states)):
        compiled = jax.jit(run).lower(states).compile()
        began = time.perf_counter()
        maxima, _ = jax.block_until_ready(compiled(states))
        best = min(best, time.perf_counter() - began)
        if not jnp.isfinite(maxima).all():
            sys.exit("Exponax blew up")
    print(best / (members * snapshots))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
