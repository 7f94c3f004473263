"""What PnP-PGD can certify about itself as it runs, for F = f + φ and an L-smooth f with L < 1."""

from typing import NamedTuple

import torch
from torch import Tensor

from acdc_exp.core.tensors import BatchScalar, dot


def from_potential(z: Tensor, x: Tensor, potential: Tensor) -> Tensor:
    """φ(x) at x = ψ(z), from g(z). For a network it has an arbitrary offset."""
    return dot(z, x) - dot(x, x) / 2 - potential


class Iterate(NamedTuple):
    """x = ψ(z). Knowing z, φ(x) and ∇φ(x) = z − x need no inversion."""

    z: Tensor
    x: Tensor
    potential: Tensor  # g(z)
    data_fidelity: Tensor  # f(x)
    gradient: Tensor  # ∇f(x)

    @property
    def objective(self) -> Tensor:
        return self.data_fidelity + from_potential(self.z, self.x, self.potential)


class Certifier:
    """Turns each iterate into a row of the history. x₀ has no known preimage, so the bounds start from x₁."""

    def __init__(self, lipschitz: BatchScalar, start: Tensor) -> None:
        self.lipschitz, self.start = lipschitz, start
        self.previous: Iterate | None = None
        self.steps = 0

    def __call__(self, new: Iterate) -> dict[str, BatchScalar]:
        previous, self.previous, slack = self.previous, new, 1 - self.lipschitz
        step = new.x - (self.start if previous is None else previous.x)
        gradient = new.gradient + new.z - new.x
        if previous is None:
            self.first_objective = new.objective
            bregman = margin = step_bound = torch.full_like(new.data_fidelity, torch.nan)
        else:
            self.steps += 1
            bregman = new.potential - previous.potential - dot(previous.x, new.z - previous.z)
            margin = previous.objective - new.objective - slack / 2 * dot(step, step)
            step_bound = (2 * (self.first_objective - new.objective).clamp(min=0) / (slack * self.steps)).sqrt()
        return {
            "objective": new.objective,
            "gradient_norm": dot(gradient, gradient).sqrt(),
            "step_length": dot(step, step).sqrt(),
            "certificate": bregman,
            "descent_margin": margin,
            "step_bound": step_bound,
            "gradient_bound": (1 + self.lipschitz) * step_bound,
            "lipschitz": self.lipschitz + 0 * new.data_fidelity,
        }
