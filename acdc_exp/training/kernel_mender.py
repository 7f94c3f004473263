"""Train the kernel refiner: `python -m acdc_exp.training.kernel_mender PHOTOGRAPHS OUT.safetensors`.

Each generation refines the kernels of new images with the current weights, so the network learns from its own errors.
"""

import argparse
import multiprocessing
from collections import defaultdict
from functools import partial
from itertools import chain
from multiprocessing.pool import MapResult
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from safetensors.torch import load, save, save_file
from torch import Tensor
from torch.fft import fftfreq, irfft2, rfft2, rfftfreq

from acdc_exp.core.display import print_message
from acdc_exp.core.symmetries import DIHEDRAL_GROUP
from acdc_exp.data import datasets
from acdc_exp.estimation.image_statistics import measure_gradient_rms
from acdc_exp.estimation.psf.kernels import trim_kernel
from acdc_exp.estimation.psf.l0_deconvolution import L0Settings
from acdc_exp.estimation.psf.patch import EstimationPatch
from acdc_exp.estimation.psf.refinement import refine_kernel
from acdc_exp.estimation.psf.refiner_network import KernelRefiner, RefinerInput
from acdc_exp.estimation.psf.search import estimate_candidate
from acdc_exp.estimation.psf.spectral_likelihood import compute_welch_spectrum
from acdc_exp.operators.circular import pad_psf_circularly
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.training.motion_blur import BlurredExample, sample_blurred_example
from acdc_exp.training.patches import Augmentation, PatchSampler
from acdc_exp.training.problems import Rng, sample_log_uniform
from acdc_exp.training.trainer import Optimisation, Trainer

AUGMENTATION = Augmentation(True, True, 0.65, 0.2, jpeg=0.3, drawings=0.04, most_scale=1.25, tone=0.3)
MIN_SIDE, MAX_SIDE = 160, 304
WORKERS, IMAGE_COUNT = 2, 30  # for each worker and generation
BATCH, STEPS = 16, 450  # in each generation
L0_SETTINGS = ((13, 1e-3), (21, 1e-3), (29, 2e-3), (33, 7e-4), (45, 1e-3), (45, 1e-3))  # support, and penalty
GRID, OVERSAMPLING = 64, 8  # on which kernels are compared, and the steps to a pixel by which they are aligned
DRIFT = 0.14  # in pixels, by which a round should move the kernel towards where it lies on the grid
PRIOR_ERROR_REDUCTION = 0.4  # the fraction of a linear filter's error that a good prior removes
FREQUENCIES = 2 * torch.pi * torch.stack(torch.meshgrid(fftfreq(GRID), rfftfreq(GRID), indexing="ij"))


class Example(NamedTuple):
    planes: Tensor
    scalars: Tensor
    truth: Tensor  # (1, GRID, GRID): the kernel, aligned with the fit
    signal_to_noise: Tensor  # at each frequency


def _align_kernel(truth: Tensor, fit: Tensor) -> Tensor:
    """The shift is biased towards an integer: between pixels, a thin kernel would need negative taps."""
    transfer, fine = rfft2(pad_psf_circularly(truth, GRID, GRID)), OVERSAMPLING * GRID
    correlation = torch.zeros(fine, GRID // 2 + 1, dtype=transfer.dtype)
    correlation[fftfreq(GRID, 1 / GRID).long()] = rfft2(pad_psf_circularly(fit, GRID, GRID)) * transfer.conj()
    shift = torch.tensor(divmod(int(irfft2(correlation, s=(fine, fine)).argmax()), fine)) / OVERSAMPLING
    shift -= DRIFT * (2 * torch.pi * shift).sin()
    return irfft2(transfer * (-1j * torch.tensordot(shift, FREQUENCIES, 1)).exp(), s=(GRID, GRID))


def _estimate_initial_kernel(case: BlurredExample, patch: EstimationPatch, rng: Rng) -> Tensor:
    """An L0 estimate whose support is about right."""
    true_side = len(trim_kernel(case.kernel * (case.kernel > 0.1 * case.kernel.max())))
    side, penalty = [pair for pair in L0_SETTINGS if pair[0] >= true_side - 2][int(rng.uniform() < 0.3)]
    return estimate_candidate(patch, patch.grey, L0Settings(side, penalty))


@torch.no_grad()
def collect_examples(photographs: Path, weights: bytes, seed: int) -> list[list[np.ndarray]]:
    """Examples, as arrays: between processes, each tensor would hold a file open."""
    rng, refiner, prior, examples = np.random.default_rng(seed), KernelRefiner(), load_trained(), []
    refiner.load_state_dict(load(weights))
    patches = PatchSampler(datasets.folder(photographs), None, MAX_SIDE, 3, AUGMENTATION, seed, print)

    def record_and_refine(truth: Tensor, signal_to_noise: Tensor, features: RefinerInput) -> Tensor:
        aligned = _align_kernel(truth, features.planes[0, 0])
        examples.append([part.numpy() for part in Example(*features, aligned[None], signal_to_noise[None])])
        return refiner.refine(features)

    for _ in range(IMAGE_COUNT):
        side = round(sample_log_uniform(rng, MIN_SIDE, MAX_SIDE))
        crops = patches.batch(2)[:, None, :, :side, :side]
        case = sample_blurred_example(max(crops, key=lambda crop: measure_gradient_rms(crop[..., ::4, ::4], 0)), rng)
        patch = EstimationPatch(case.blurred, case.noise_std)
        if patch.grey.std() > 0.03:
            ratio = compute_welch_spectrum(case.scene[0].mean(0), GRID) / (patch.noise_std**2 + 0.004**2)
            initial, predict_taps = (
                _estimate_initial_kernel(case, patch, rng),
                partial(record_and_refine, case.kernel, ratio),
            )
            refine_kernel(patch.grey[None, None], initial, patch.noise_std, prior, predict_taps)
    return examples


def compute_wiener_loss(kernel: Tensor, truth: Tensor, signal_to_noise: Tensor) -> Tensor:
    """The log ratio of the errors of the Wiener filters for `kernel` and for `truth`, at the best shift."""
    estimated, true = rfft2(pad_psf_circularly(kernel, GRID, GRID)), rfft2(truth)
    counts = torch.where(FREQUENCIES[1] > 0, 1, 0.5)  # half of the plane stands for all of it
    wiener = estimated.conj() / (estimated.real**2 + estimated.imag**2 + 1 / signal_to_noise)
    response, power = wiener * true, counts * signal_to_noise
    bias = 1 - response
    error = power * (bias.real**2 + bias.imag**2) + counts * (wiener.real**2 + wiener.imag**2)
    # One Gauss–Newton step on the shift.
    gradient = torch.einsum("bhw,ihw->bi", power * response.imag, FREQUENCIES)
    curvature = torch.einsum(
        "bhw,ihw,jhw->bij", power * (response.real**2 + response.imag**2), FREQUENCIES, FREQUENCIES
    )
    reduction = (gradient * torch.linalg.solve(curvature, gradient)).sum(1)
    min_error = (power / (true.abs().square() * signal_to_noise + 1)).sum((1, 2))
    return (((error.sum((1, 2)) - reduction) / min_error - 1).relu() / (1 - PRIOR_ERROR_REDUCTION)).log1p()


def compute_refiner_loss(refiner: KernelRefiner, batch: Example, rng: Rng) -> Tensor:
    taps = refiner(RefinerInput(batch.planes, batch.scalars), int(rng.integers(len(DIHEDRAL_GROUP))))
    side, mass = taps.shape[1], batch.planes[:, :1].sum((2, 3))[..., None]
    expected = mass * batch.truth.roll(2 * [side // 2], (1, 2))[:, :side, :side]
    # A tap that is cut off gets no gradient from the filter, so the taps are compared too.
    tap_errors = torch.where(expected > 0.02, taps - expected, taps.relu()).square().sum((1, 2)) / mass.flatten()
    kernel = taps.relu() + 1e-9
    kernel = kernel / kernel.sum((1, 2), True)
    return (compute_wiener_loss(kernel, batch.truth, batch.signal_to_noise) + 0.15 * (tap_errors + 0.02).log()).mean()


def _sample_batch(by_side: dict[int, list[Example]], rng: Rng) -> Example:
    counts = np.array([len(examples) for examples in by_side.values()])
    examples = by_side[rng.choice(list(by_side), p=counts / counts.sum())]
    return Example(*map(torch.cat, zip(*(examples[k] for k in rng.integers(len(examples), size=BATCH)), strict=True)))


def train(photographs: Path, out: Path, generations: int) -> None:
    """Train on the directory `photographs`, and write the weights to `out` after each generation."""
    torch.manual_seed(0)
    rng, by_side = np.random.default_rng(0), defaultdict(list)
    trainer = Trainer(
        KernelRefiner(), Optimisation("muon", 6e-3, 0, "linear", 0.99), torch.device("cpu"), torch.float32
    )
    with multiprocessing.get_context("spawn").Pool(WORKERS, torch.set_num_threads, [1]) as pool:

        def get_weights() -> dict[str, Tensor]:
            return {key: value.contiguous() for key, value in trainer.average.state_dict().items()}

        def start_collection(generation: int) -> MapResult:
            seeds = range(generation * WORKERS, (generation + 1) * WORKERS)
            return pool.map_async(partial(collect_examples, photographs, save(get_weights())), seeds)

        pending = start_collection(0)
        for generation in range(generations):
            for arrays in chain.from_iterable(pending.get()):
                by_side[arrays[0].shape[-1]].append(Example(*map(torch.from_numpy, arrays)))
            if generation + 1 < generations:
                pending = start_collection(generation + 1)
            for step in range(STEPS):
                loss = compute_refiner_loss(cast(KernelRefiner, trainer.model), _sample_batch(by_side, rng), rng)
                trainer.step([(1, loss)], (generation + step / STEPS) / generations)
            save_file(get_weights(), out)
            print_message(f"generation {generation + 1} of {generations}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--generations", type=int, default=28)
    arguments = parser.parse_args()
    train(arguments.photographs, arguments.out, arguments.generations)
