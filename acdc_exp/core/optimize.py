"""Batched minimisers. Every decision is made per image, and a GPU is asked only every few steps if all have stopped."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from acdc_exp.core.constraints import NonNegative, Positive, PositiveInt
from acdc_exp.core.tensors import BatchScalar, divide_safely, dot

Objective = Callable[[Tensor], Tensor]  # images to their losses, as (B, 1, 1, 1)
LinearMap = Callable[[Tensor], Tensor]


def compute_value_and_gradient(objective: Objective, x: Tensor) -> tuple[Tensor, Tensor]:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        value = objective(x)
        (gradient,) = torch.autograd.grad(value.sum(), x)
    return value.detach(), gradient


def _all_stopped(active: Tensor, step: int, every: int) -> bool:
    """Stopped images are frozen, so asking only saves time; on a GPU it costs a wait, so ask only `every` few steps."""
    return (active.is_cpu or step % every == every - 1) and not active.any()


def iterate_conjugate_gradients(
    apply: LinearMap,
    residual: Tensor,
    precondition: LinearMap,
    *,
    steps: int,
    tolerance: BatchScalar = 0,
    relative_tolerance: float = 0,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Lengths and directions that add up to the x with apply(x) = residual. Each comes just after its `apply`.

    It stops when the error's energy eᵀ·apply(e) is below `tolerance` + `relative_tolerance` × its first value.
    """
    direction = precondition(residual)
    energy = dot(residual, direction)
    tolerance = tolerance + relative_tolerance * energy
    for step in range(steps):
        active = energy > (tolerance if step else 0)  # without a first step, an outer iteration would stall
        if _all_stopped(active, step, every=4):
            break
        mapped = apply(direction)
        length = active * divide_safely(energy, dot(direction, mapped))
        yield length, direction
        residual = torch.addcmul(residual, -length, mapped)
        correction = precondition(residual)
        energy, previous = dot(residual, correction), energy
        direction = torch.addcmul(correction, active * divide_safely(energy, previous), direction)


def conjugate_gradients(
    apply: LinearMap, residual: Tensor, precondition: LinearMap, *, steps: int, tolerance: BatchScalar = 0
) -> Tensor:
    """Solve apply(x) = residual from 0."""
    x = torch.zeros_like(residual)
    for length, direction in iterate_conjugate_gradients(
        apply, residual, precondition, steps=steps, tolerance=tolerance
    ):
        x = torch.addcmul(x, length, direction)
    return x


def lbfgs(objective: Objective, x: Tensor, *, steps: int, curvature: BatchScalar, memory: int = 5) -> Tensor:
    """L-BFGS with one evaluation a step: a step that raises the loss is undone and the next is shorter."""
    loss, gradient = compute_value_and_gradient(objective, x)
    length = torch.ones_like(loss)
    scale = length / curvature
    pairs: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=memory)
    for _ in range(steps):
        direction, alphas = gradient, []
        for move, change, inverse in reversed(pairs):
            alphas.append(inverse * dot(move, direction))
            direction = torch.addcmul(direction, -alphas[-1], change)
        direction = scale * direction
        for (move, change, inverse), alpha in zip(pairs, reversed(alphas), strict=True):
            direction = torch.addcmul(direction, alpha - inverse * dot(change, direction), move)

        move = -length * direction
        new_loss, new_gradient = compute_value_and_gradient(objective, x + move)
        change = new_gradient - gradient
        bend = dot(move, change)
        # Only convex pairs keep the direction downhill, and a wild overshoot says nothing about here.
        usable = (bend > 1e-20) & (new_loss <= 2 * loss)
        pairs.append((move, torch.where(usable, change, 0), torch.where(usable, 1 / bend, 0)))
        scale = torch.where(usable, divide_safely(bend, dot(change, change)), scale)

        better = new_loss <= loss
        x = torch.where(better, x + move, x)
        loss = torch.where(better, new_loss, loss)
        gradient = torch.where(better, new_gradient, gradient)
        length = torch.where(better, (2 * length).clamp(max=1), length / 4)
    return x


@dataclass(frozen=True)
class Adam:
    """The x-update of the AC-DC authors: Adam that slows when the loss rises and stops when it stalls."""

    rate: Positive = 0.1
    steps: PositiveInt = 1000
    tolerance: NonNegative = 0.1
    clip: bool = False

    def minimise(self, objective: Objective, x: Tensor) -> Tensor:
        mean, power = torch.zeros_like(x), torch.zeros_like(x)
        rate = x.new_full((len(x), 1, 1, 1), self.rate)
        stalls, previous = torch.zeros_like(rate), torch.full_like(rate, torch.inf)
        for step in range(self.steps):
            active = stalls < 4
            if _all_stopped(active, step, every=50):
                break
            loss, gradient = compute_value_and_gradient(objective, x)
            mean.lerp_(gradient, 0.1)
            power.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
            spread = (power / (1 - 0.999 ** (step + 1))).sqrt_().add_(1e-8)
            x = torch.addcmul(x, active * rate / (0.9 ** (step + 1) - 1), mean / spread)
            if self.clip:
                x = x.clamp(-1, 1)

            fall, previous = previous - loss, loss
            rose = fall < 0
            rate = torch.where(rose, rate / 1.3, rate)
            stalls = torch.where(rose | ~active, stalls, torch.where(fall >= self.tolerance, 0, stalls + 1))
        return x
