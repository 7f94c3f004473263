"""The exact posterior of a Gaussian mixture prior under a linear operator, and the errors of samples against it."""

from itertools import product

import torch
from torch import Tensor

from acdc_exp.core.errors import UserError
from acdc_exp.priors.mixture import Mixture

MAX_COMPONENT_COUNT = 2**16
REFERENCE_OVERSAMPLING = 64  # exact samples for each sample under test
PROJECTION_COUNT = 256


class MixturePosterior:
    """p(x | y) for y = matrix·x + N(0, noise_std²), with matrix (M, N) and C independent rows y (C, M).

    Each assignment of the prior's components to the N pixels gives one Gaussian, and all share a covariance.
    `mean` and `variance` are (C, N), in float64.
    """

    def __init__(self, prior: Mixture, matrix: Tensor, y: Tensor, noise_std: float) -> None:
        matrix, y, pixel_count = matrix.double(), y.double(), matrix.shape[1]
        if prior.family != "gaussian" or noise_std <= 0:
            raise UserError("a closed-form posterior needs family=gaussian and noise_std above 0")
        if len(prior.means) ** pixel_count > MAX_COMPONENT_COUNT:
            raise UserError(
                f"the posterior has {len(prior.means)}^{pixel_count} components, over the limit of "
                f"{MAX_COMPONENT_COUNT:,}; lower study.size"
            )
        assignments = torch.tensor(list(product(range(len(prior.means)), repeat=pixel_count)))
        prior_means = y.new_tensor(prior.means)[assignments]
        precision = (prior.scale**2 * matrix @ matrix.T + noise_std**2 * torch.eye(len(matrix))).inverse()  # of y
        gain = prior.scale**2 * matrix.T @ precision
        residuals = y[:, None] - prior_means @ matrix.T
        log_evidence = -(residuals @ precision * residuals).sum(-1) / 2
        self.weights = (y.new_tensor(prior.weights).log()[assignments].sum(-1) + log_evidence).softmax(-1)
        self.means = prior_means + residuals @ gain.T
        self.covariance = prior.scale**2 * (torch.eye(pixel_count) - gain @ matrix)
        self.mean = (self.weights[..., None] * self.means).sum(1)
        between_components = (self.weights[..., None] * (self.means - self.mean[:, None]).square()).sum(1)
        self.variance = between_components + self.covariance.diagonal()

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """Exact samples (count, C, N)."""
        indices = torch.multinomial(self.weights, count, replacement=True, generator=generator).T
        means = self.means[torch.arange(len(self.means)), indices]
        noise = torch.randn(means.shape, generator=generator, dtype=means.dtype)
        return means + noise @ torch.linalg.cholesky(self.covariance).T

    def compute_errors(self, samples: Tensor) -> dict[str, float]:
        """Of samples (S, C, N), in units of the posterior's standard deviation. docs/posterior.md defines each."""
        samples, generator = samples.double(), torch.Generator().manual_seed(0)
        variance_ratios = samples.var(0) / self.variance
        reference = self.sample(REFERENCE_OVERSAMPLING * len(samples), generator)
        directions = torch.randn(samples.shape[2], PROJECTION_COUNT, generator=generator, dtype=samples.dtype)
        quantiles, exact = ((x @ directions / directions.norm(dim=0)).sort(0).values for x in (samples, reference))
        squared_distance = (quantiles.repeat_interleave(REFERENCE_OVERSAMPLING, 0) - exact).square().mean()
        return {
            "mean_error": float(((samples.mean(0) - self.mean).square() / self.variance).mean().sqrt()),
            "variance_ratio": float(variance_ratios.mean()),
            "variance_error": float((variance_ratios - 1).square().mean().sqrt()),
            "wasserstein": float((squared_distance / self.variance.mean()).sqrt()),
        }
