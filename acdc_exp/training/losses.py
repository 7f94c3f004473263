"""The losses of one training batch."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from acdc_exp.priors.base import MIN_TRAINED_SIGMA, Prior
from acdc_exp.priors.condition import Condition
from acdc_exp.priors.edm import DATA_STD, EdmPrior
from acdc_exp.solvers.base import Solver
from acdc_exp.training.batches import JpegBatch, Objectives, RealNoiseBatch, TrainingBatch, TrainingProblem
from acdc_exp.training.unrolled import solve_differentiably

UNIFORM_SIGMA_FRACTION = 0.1
MIN_MSE = 2e-5  # 53 dB, beyond which errors are negligible
EDM_LOSS_FLOOR = 0.06  # added under the logarithm, or flat crops would outweigh all others


def sample_sigmas(count: int, generator: torch.Generator, spread: float) -> Tensor:
    """(count, 1, 1, 1): mostly log-normal around 0.2, where restoration makes its calls, and otherwise log-uniform."""
    low, high = math.log(MIN_TRAINED_SIGMA), math.log(EdmPrior.max_sigma)
    central = math.log(0.2) + spread * torch.randn(count, generator=generator, device=generator.device)
    position, choice = torch.rand(2, count, generator=generator, device=generator.device)
    log_sigmas = torch.where(choice < UNIFORM_SIGMA_FRACTION, low + (high - low) * position, central)
    return log_sigmas.clamp(low, high).exp().view(-1, 1, 1, 1)


def compute_mse(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().mean((1, 2, 3))


def compute_edm_weight(sigma: Tensor) -> Tensor:
    """It gives an untrained network a loss of 1 at every σ (Karras et al. 2022)."""
    return (sigma**-2 + DATA_STD**-2).flatten()


@dataclass
class TrainingLoss:
    objectives: Objectives
    build_solver: Callable[[int], Solver]  # with this number of iterations
    teacher: Prior | None
    device: torch.device
    seed: int

    def __post_init__(self) -> None:
        self.generator = torch.Generator(self.device).manual_seed(self.seed)

    def _to_device(self, x: Tensor) -> Tensor:
        return x.to(self.device, non_blocking=True).float()

    def _compute_white_noise_loss(self, prior: Prior, clean: Tensor) -> Tensor:
        clean, objectives, generator = self._to_device(clean), self.objectives, self.generator
        sigma = sample_sigmas(len(clean), generator, objectives.sigma_spread)
        sigma = torch.full_like(sigma, prior.fixed_sigma) if prior.fixed_sigma else sigma
        noise = torch.empty_like(clean).normal_(generator=generator)
        if objectives.grey and clean.shape[1] == 3:  # as `Prior` gives a grey image to a colour network
            is_grey = torch.empty_like(sigma).uniform_(generator=generator) < objectives.grey
            clean = torch.where(is_grey, clean.mean(1, True), clean)
            noise = torch.where(is_grey, noise[:, :1] / 3**0.5, noise)
            sigma = torch.where(is_grey, (3**0.5 * sigma).clamp(max=EdmPrior.max_sigma), sigma)
        noisy = torch.addcmul(clean, sigma, noise)
        output = prior(noisy, sigma)
        mse = compute_mse(output, clean)
        if self.teacher is not None:  # the gradient is towards the teacher, and the value stays the true error
            distilled = compute_mse(output, clean.lerp(self.teacher(noisy, sigma), objectives.distil))
            mse = distilled + (mse - distilled).detach()
        errors = compute_edm_weight(sigma) * mse
        return ((errors + EDM_LOSS_FLOOR).log() if objectives.log_loss else errors).mean()

    def _compute_real_noise_loss(self, prior: Prior, batch: RealNoiseBatch) -> Tensor:
        clean, noisy, spectrum, gain = map(self._to_device, batch)
        condition = Condition(noise_spectrum=spectrum, noise_gain=gain)
        output, floor = prior.denoise_conditioned(noisy, 1.0, condition), 0.03 * compute_mse(noisy, clean) + MIN_MSE
        return (compute_mse(output, clean) + floor).log().mean()

    def _compute_jpeg_loss(self, prior: Prior, batch: JpegBatch) -> Tensor:
        clean, compressed, sigma = map(self._to_device, batch)
        floor = 0.1 * compute_mse(compressed, clean) + 5 * MIN_MSE
        output = prior.denoise_conditioned(compressed, sigma, Condition(is_jpeg=True))
        return (compute_mse(output, clean) + floor).log().mean()

    def _move_problem(self, batch: TrainingProblem) -> TrainingProblem:
        return TrainingProblem(batch.problem.to(self.device), batch.ground_truth.to(self.device), batch.step_count)

    def _compute_solver_loss(self, prior: Prior, batch: TrainingProblem) -> Tensor:
        problem, clean, step_count = batch
        output = solve_differentiably(self.build_solver(step_count), problem, prior, self.generator)
        mse = compute_mse(output, clean)
        return (mse + 0.3 * mse.detach().mean() + MIN_MSE).log().mean()

    def iterate_losses(self, prior: Prior, batch: TrainingBatch) -> Iterator[tuple[float, Tensor]]:
        """(weight, loss) for each objective. The solver's small kernels come last, while a GPU is busy."""
        weights = self.objectives.weights
        problem = batch.problem and self._move_problem(batch.problem)  # later, the copy would wait for the GPU
        if batch.clean is not None:
            yield weights["clean"], self._compute_white_noise_loss(prior, batch.clean)
        if batch.real_noise is not None:
            yield weights["real_noise"], self._compute_real_noise_loss(prior, batch.real_noise)
        if batch.jpeg is not None:
            yield weights["jpeg"], self._compute_jpeg_loss(prior, batch.jpeg)
        if problem is not None:
            yield weights["problem"], self._compute_solver_loss(prior, problem)

    @torch.no_grad()
    def compute_solver_psnr(self, prior: Prior, problems: Iterable[TrainingProblem]) -> float:
        generator = torch.Generator(self.device).manual_seed(0)
        errors = [
            compute_mse(solve_differentiably(self.build_solver(step_count), problem, prior, generator), clean).mean()
            for problem, clean, step_count in map(self._move_problem, problems)
        ]
        return float((10 * (4 / (torch.stack(errors) + MIN_MSE)).log10()).mean())
