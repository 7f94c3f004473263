"""The learned schedule: an MLP from a problem's features to the parameters of each ADMM iteration."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

PROBLEM_FEATURE_COUNT = 15
STEP_FEATURE_COUNT = PROBLEM_FEATURE_COUNT + 5
WIDTH = 64
MAX_CORRECTION = 4.0  # to a logarithm, so that an out-of-distribution problem still gets usable values


class StepParameters(NamedTuple):
    """Each is (iteration, image, 1, 1, 1)."""

    sigma: Tensor
    normalised_penalty: Tensor  # ρσ²
    dual_step: Tensor
    ac_noise: Tensor
    averaging_weight: Tensor  # the weight of this iterate in the running average
    final_normalised_penalty: Tensor  # of the x-update that ends a run stopped here


def _compute_progress(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device) / (count - 1) if count > 1 else torch.ones(1, device=device)


def build_step_features(problem_features: Tensor, count: int) -> Tensor:
    """(iteration, image, STEP_FEATURE_COUNT): each image's problem features, and the iteration's position."""
    step, progress = (
        torch.arange(count, device=problem_features.device),
        _compute_progress(count, problem_features.device),
    )
    position = [
        2 * progress - 1,
        2 / (1 + step),
        2 / (count - step),
        2.0 * (step == count - 1),
        0 * progress + 4 / count,
    ]
    return torch.cat(
        [
            problem_features.expand(count, -1, -1),
            torch.stack(position, 1)[:, None].expand(-1, len(problem_features), -1),
        ],
        2,
    )


class ScheduleNetwork(nn.Module):
    """It corrects a baseline rule: σ falls geometrically to a level that follows the noise, and ρ = 1/(4σ²)."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(STEP_FEATURE_COUNT, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU())
        self.output = nn.Linear(WIDTH, len(StepParameters._fields), bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, problem_features: Tensor, noise_std: Tensor, count: int) -> StepParameters:
        """For `count` iterations. `noise_std` (image) is the noise's std in the units of the image."""
        progress = _compute_progress(count, problem_features.device)[:, None]
        raw = (
            MAX_CORRECTION
            * (self.output(self.hidden(build_step_features(problem_features, count))) / MAX_CORRECTION).tanh()
        )
        log_sigma, penalty, dual_step, ac_noise, weight, final_penalty = raw.unbind(2)
        end = 0.02 + noise_std
        predicted = (
            (0.4 + end) ** (1 - progress) * end**progress * log_sigma.exp(),
            0.25 * (2 * penalty).exp(),
            2 * (dual_step - 2).sigmoid(),
            1.5 * (2 * ac_noise - 2.5).sigmoid(),
            1 + weight.tanh(),
            4 * (2 * final_penalty).exp(),
        )
        return StepParameters._make(values[..., None, None, None] for values in predicted)
