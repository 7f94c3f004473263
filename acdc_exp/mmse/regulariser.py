"""The regulariser φ of which an MMSE denoiser ψ is the proximal operator, with unit step.

Points are batches (B, C, H, W), best in float64; a scalar is an image of one pixel.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import dot, rms
from acdc_exp.solvers.certificate import from_potential as from_potential

Energy = Callable[[Tensor], Tensor]  # f_Z
WithPotential = Callable[[Tensor], tuple[Tensor, Tensor]]  # z to ψ(z) and g(z), where ψ = ∇g


def _minimise(compute_value_and_gradient: Callable[[Tensor], tuple[Tensor, Tensor]], start: Tensor) -> Tensor:
    """For a smooth convex objective that is a sum over the images."""
    point = start.clone(memory_format=torch.contiguous_format)
    optimizer = torch.optim.LBFGS(
        [point], max_iter=500, tolerance_grad=1e-10, tolerance_change=0, history_size=20, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        value, gradient = compute_value_and_gradient(point.detach())
        point.grad = gradient.contiguous()
        return value.sum()

    try:
        optimizer.step(closure)
    except (IndexError, RuntimeError):  # its line search overflows where there is no minimum
        return torch.full_like(start, torch.nan)
    return point.detach()


def _bisect(denoiser: WithPotential, x: Tensor) -> Tensor:
    low, high = x - 1, x + 1
    for _ in range(30):
        is_too_low, is_too_high = denoiser(high)[0] < x, denoiser(low)[0] > x
        if not (is_too_low | is_too_high).any():
            break
        low, high = torch.where(is_too_high, 2 * low - high, low), torch.where(is_too_low, 2 * high - low, high)
    for _ in range(90):
        middle = (low + high) / 2
        below = denoiser(middle)[0] < x
        low, high = torch.where(below, middle, low), torch.where(below, high, middle)
    return (low + high) / 2


def invert(denoiser: WithPotential, x: Tensor, tolerance: float = 1e-5) -> tuple[Tensor, Tensor]:
    """z = ψ⁻¹(x) and the RMS of ψ(z) − x. A network's range is bounded, and φ is infinite outside it."""

    def objective(z: Tensor) -> tuple[Tensor, Tensor]:
        denoised, potential = denoiser(z)
        return potential - dot(x, z), denoised - x

    z = _bisect(denoiser, x) if x[0].numel() == 1 else _minimise(objective, x)
    residual = rms(denoiser(z)[0] - x)
    if not (residual <= tolerance).all():
        raise UserError(
            f"the point is outside the denoiser's range: inversion leaves a residual of {residual.max():.3g}"
        )
    return z, residual


def from_energy(energy: Energy, sigma: float, z: Tensor, x: Tensor) -> Tensor:
    """φ(x) at x = ψ(z), in the form of Gribonval and Nikolova."""
    return sigma**2 * energy(z) - dot(z - x, z - x) / 2


def from_envelope(energy: Energy, sigma: float, x: Tensor) -> Tensor:
    """φ(x) as the upper Moreau envelope of σ²f_Z. It needs neither ψ nor its inverse."""

    def objective(v: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            value = -from_energy(energy, sigma, v.requires_grad_(), x)
            return value.detach(), torch.autograd.grad(value.sum(), v)[0]

    return from_energy(energy, sigma, _minimise(objective, x), x)


def lower_envelope(z: Tensor, x: Tensor, regulariser: Tensor) -> Tensor:
    """The Moreau envelope of φ at z, from φ(x) at x = ψ(z). It is σ²f_Z(z)."""
    return regulariser + dot(x - z, x - z) / 2
