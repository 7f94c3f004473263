"""Whether y can have come from images in [-1, 1]."""

import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.core.optimize import compute_value_and_gradient
from acdc_exp.core.tensors import dot, rms
from acdc_exp.operators import Operator

MAX_REACH = 3  # how much larger y may be than what such images give


@torch.no_grad()
def check_scale(y: Tensor, operator: Operator, zeros: Tensor, noise_std: float) -> None:
    """No image gives much more than white does, or black, or the one that is most in line with y."""
    y = y if operator.known is None else y * operator.known
    signal = (rms(y) ** 2 - 1.5 * noise_std**2).clamp(min=0).sqrt()

    def explains(x: Tensor) -> bool:
        return bool((signal <= MAX_REACH * rms(operator(x))).all())

    if explains(zeros + 1) or explains(zeros - 1):
        return
    if not explains(compute_value_and_gradient(lambda x: dot(operator(x), y), zeros)[1].sign()):
        half = 127.5 if y.max() < 400 else "(white / 2)"
        raise UserError(
            f"y runs from {y.min():.4g} to {y.max():.4g}, far beyond what images in [-1, 1] give; "
            f"for an image pass y / {half} - 1 and divide noise_std alike, or use acdc_exp.restore_image"
        )
