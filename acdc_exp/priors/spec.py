"""The properties of a prior that wrappers and solvers read."""

import math
from dataclasses import dataclass

from acdc_exp.core.symmetries import DIHEDRAL_GROUP
from acdc_exp.priors.schedule_network import ScheduleNetwork

LINEAR_REGIME_SIGMA = 50  # above it noise dominates a whole receptive field, so that D is linear in x


@dataclass(frozen=True, kw_only=True)
class PriorSpec:
    """The properties of a prior. The defaults describe a plain function D(x, sigma)."""

    channels: int | None = None  # None: any
    multiple: int = 1  # the network's input height and width are padded to a multiple of it
    tile: tuple[int, int] | None = None  # the only input size that it was trained on
    receptive_radius: int | None = None  # in pixels, if the network is local
    max_sigma: float = math.inf
    fixed_sigma: float | None = None  # the only σ that it was trained on
    supports_batched_sigma: bool = False  # whether `forward` takes a tensor with a σ for each image
    symmetry_group: tuple[int, ...] = DIHEDRAL_GROUP  # the transforms that a self-ensemble may apply
    is_symmetry_known: bool = False  # whether a solver may apply them by default
    has_variance: bool = False  # whether forward(..., variance=True) appends a DDPM's learned variance
    conditions: frozenset[str] = frozenset()  # its optional inputs, of real_noise, solver_features and jpeg
    training_sigmas: tuple[float, ...] = ()  # of a DDPM's timesteps, increasing
    pass_count: int = 1  # network passes in one call: 2 under classifier-free guidance
    schedule_network: ScheduleNetwork | None = None  # the schedule network that it was trained with
    weights_hash: str | None = None

    def get_max_sigma(self, channel_count: int) -> float:
        """A grey image replicated to three channels counts as √3 times as noisy, unless it can be scaled down."""
        is_replicated = self.channels not in (None, 1, channel_count)
        return self.max_sigma / 3**0.5 if is_replicated and self.max_sigma < LINEAR_REGIME_SIGMA else self.max_sigma
