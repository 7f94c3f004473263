"""A U-Net with no normalisation or attention, so it is local and takes any image size."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acdc_exp.core.spectra import BANDS
from acdc_exp.priors.schedule_network import STEP_FEATURE_COUNT

SIGMA_EMBEDDING_SIZE, CONDITION_EMBEDDING_SIZE = 32, 64
SPECTRUM_SIZE, SOLVER_SIZE = 2 * len(BANDS), STEP_FEATURE_COUNT + 2
# The feature vector: log(σ)/4, the noise spectrum, the solver's features, and gates for those two and for JPEG.
FEATURE_SIZES = (1, SPECTRUM_SIZE, SOLVER_SIZE, 1, 1, 1)


def _build_mlp(input_size: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())


class Block(nn.Module):
    """A residual block whose hidden features are scaled and shifted by embeddings of σ and of the condition."""

    def __init__(self, width: int, is_conditioned: bool) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.modulation = nn.Linear(SIGMA_EMBEDDING_SIZE, 2 * width)
        nn.init.zeros_(self.second.weight)
        nn.init.zeros_(self.modulation.weight)
        if is_conditioned:
            self.solver_branch = nn.Linear(CONDITION_EMBEDDING_SIZE, 2 * width, bias=False)
            nn.init.zeros_(self.solver_branch.weight)

    def forward(self, h: Tensor, embedding: Tensor, condition: Tensor | None) -> Tensor:
        modulation = (
            self.modulation(embedding)
            if condition is None
            else self.modulation(embedding) + self.solver_branch(condition)
        )
        scale, shift = modulation[:, :, None, None].chunk(2, 1)
        return self.second(torch.addcmul(shift, self.first(h), 1 + scale).relu_()).add_(h)


class Stage(nn.ModuleList):
    def __init__(self, width: int, blocks: int, is_conditioned: bool) -> None:
        super().__init__(Block(width, is_conditioned) for _ in range(blocks))

    def forward(self, h: Tensor, embedding: Tensor, condition: Tensor | None) -> Tensor:
        for block in self:
            h = block(h, embedding, condition)
        return h


class CompactNet(nn.Module):
    """Works at half resolution and below. Each level has `blocks` going down and, but for the lowest, going up.

    `conditions` names its optional inputs: real_noise, solver_features (the solver's features) and jpeg.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int], conditions: Collection[str]
    ) -> None:
        super().__init__()
        self.conditions = frozenset(conditions)
        is_conditioned = "solver_features" in conditions or "jpeg" in conditions
        levels = [(width, count, is_conditioned) for width, count in zip(widths, blocks, strict=True)]
        self.embed = _build_mlp(1, SIGMA_EMBEDDING_SIZE)
        self.conv_in = nn.Conv2d(4 * inputs, widths[0], 3, padding=1)
        self.encoder = nn.ModuleList(Stage(*level) for level in levels)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2, bias=False) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1, bias=False) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(Stage(*level) for level in levels[:-1])
        self.conv_out = nn.Conv2d(widths[0], 4 * outputs, 3, padding=1)
        nn.init.zeros_(self.conv_out.weight)
        if "real_noise" in conditions:
            self.embed_bands = nn.Linear(SPECTRUM_SIZE, SIGMA_EMBEDDING_SIZE)
            self.embed_gain = nn.Linear(outputs, widths[0], bias=False)
            for weight in (*self.embed_bands.parameters(), self.embed_gain.weight):
                nn.init.zeros_(weight)
        self.solver_branch = (
            _build_mlp(SOLVER_SIZE, CONDITION_EMBEDDING_SIZE) if "solver_features" in conditions else None
        )
        self.embed_jpeg = _build_mlp(1, CONDITION_EMBEDDING_SIZE) if "jpeg" in conditions else None

    def forward(self, x: Tensor, features: Tensor, log_gain: Tensor | None = None) -> Tensor:
        """Gates in `features` (1 or B, FEATURE_SIZES) select the conditions, so one compiled graph serves them all."""
        features = features.to(x.dtype)
        c_noise, spectrum, solver, has_spectrum, has_solver, is_jpeg = features.split(FEATURE_SIZES, 1)
        c_noise = 2 * c_noise + 0.5
        embedding = self.embed[0](c_noise)
        h = self.conv_in(F.pixel_unshuffle(x, 2).contiguous(memory_format=torch.channels_last))
        if "real_noise" in self.conditions and log_gain is not None:
            embedding = embedding + has_spectrum.to(embedding.dtype) * self.embed_bands(spectrum)
            h = h + self.embed_gain(F.avg_pool2d(log_gain.to(x.dtype), 2).movedim(1, -1)).movedim(-1, 1)
        branches = (has_solver, self.solver_branch, solver), (is_jpeg, self.embed_jpeg, c_noise)
        outputs = [gate * mlp(values) for gate, mlp, values in branches if mlp is not None]
        condition = sum(outputs[1:], outputs[0]) if outputs else None
        embedding, skips = self.embed[1:](embedding), []
        for stage, down in zip(self.encoder, self.down, strict=False):
            skips.append(stage(h, embedding, condition))
            h = down(skips[-1])
        h = self.encoder[-1](h, embedding, condition)
        for up, stage in zip(reversed(self.up), reversed(self.decoder), strict=True):
            h = stage(skips.pop() + F.pixel_shuffle(up(h), 2), embedding, condition)
        return F.pixel_shuffle(self.conv_out(h), 2)
