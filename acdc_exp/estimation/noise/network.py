"""A small network that reads an image's noise from its blocks.

No block can tell noise from texture alone. So each is compared, twice over, with the plainest blocks of the whole
image, of its own brightness and of its own neighbourhood.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from acdc_exp.core.spectra import BANDS
from acdc_exp.estimation.noise.block_features import FEATURES, BlockFeatures
from acdc_exp.likelihoods.estimated import INTENSITY_KNOT_COUNT, SPATIAL_KNOT_COUNT

WIDTH, HEADS, ROUNDS = 64, 4, 2
SMOOTHNESS = 3e-3  # of the fitted gains, which carries them to where there are no blocks


class NoisePrediction(NamedTuple):
    log_bands: Tensor  # (2, bands), where the gain is 1
    log_gain_by_intensity: Tensor
    log_gain_by_position: Tensor
    log_error: Tensor  # the level of all error at middle frequencies, compression's too
    doubt: Tensor  # the expected error of the levels' logarithms
    whiteness: Tensor  # log-odds that the noise is white and even

    def log_gains(self, blocks: BlockFeatures) -> Tensor:
        return (
            blocks.intensity_weights @ self.log_gain_by_intensity
            + blocks.position_weights @ self.log_gain_by_position.flatten()
        )


def _build_mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs))


class _Pool(nn.Module):
    """Means over groups of blocks, each head with its own idea of which blocks count."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.Linear(WIDTH, HEADS)

    def forward(self, h: Tensor, groups: Tensor) -> Tensor:
        weights = (3 * self.attention(h)).softmax(0).repeat_interleave(WIDTH // HEADS, 1)
        return groups.T @ (weights * h) / (groups.T @ weights + 1e-6)


def _build_smoothness_penalty() -> Tensor:
    along, intensity_weights = torch.eye(SPATIAL_KNOT_COUNT).diff(dim=0), torch.eye(INTENSITY_KNOT_COUNT).diff(dim=0)
    steps = torch.block_diag(
        intensity_weights,
        torch.cat([torch.kron(along, torch.eye(SPATIAL_KNOT_COUNT)), torch.kron(torch.eye(SPATIAL_KNOT_COUNT), along)]),
    )
    return steps.T @ steps + 1e-2 * torch.eye(steps.shape[1])


class NoiseEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear, self.embed = nn.Linear(FEATURES, WIDTH), _build_mlp(FEATURES, WIDTH)
        self.pools = nn.ModuleList(_Pool() for _ in range(ROUNDS + 1))
        self.compare = nn.ModuleList(
            nn.Sequential(nn.Linear(4 * WIDTH, WIDTH), nn.SiLU(), _build_mlp(WIDTH, WIDTH)) for _ in range(ROUNDS)
        )
        self.local = nn.Linear(WIDTH, 2)
        self.overall = nn.Sequential(nn.Linear(2 * WIDTH + 1, WIDTH), nn.SiLU(), _build_mlp(WIDTH, 2 * len(BANDS) + 3))

    def forward(self, blocks: BlockFeatures) -> NoisePrediction:
        everyone = torch.ones(len(blocks.features), 1)
        h = self.linear(blocks.features) + self.embed(blocks.features)
        for pool, compare in zip(self.pools, self.compare, strict=False):
            peers = [
                groups @ pool(h, groups) for groups in (everyone, blocks.intensity_weights, blocks.position_weights)
            ]
            h = h + compare(torch.cat([h, *(h - peer for peer in peers)], 1))

        # Each block has a view on its own gain; a smooth law of brightness, and another of place, is fitted to them.
        block_gains, confidence = self.local(h).chunk(2, 1)
        confidence = confidence.softmax(0)
        terms = torch.cat([blocks.intensity_weights, blocks.position_weights], 1)
        normal = terms.T @ (confidence * terms) + SMOOTHNESS * _build_smoothness_penalty()
        laws = torch.linalg.solve(normal, terms.T @ (confidence * block_gains))[:, 0]
        count = torch.tensor([min(len(h), 500) ** -0.5 * 4])
        overall = self.overall(torch.cat([self.pools[-1](h, everyone)[0], h.mean(0), count]))
        log_bands, (log_error, doubt, whiteness) = overall[:-3].view(2, -1) - 4, overall[-3:]
        return NoisePrediction(
            log_bands,
            laws[:INTENSITY_KNOT_COUNT],
            laws[INTENSITY_KNOT_COUNT:].view(SPATIAL_KNOT_COUNT, SPATIAL_KNOT_COUNT),
            log_error - 4,
            0.03 + 0.2 * doubt.exp(),
            3 * whiteness,
        )
