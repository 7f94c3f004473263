"""Our DDRM, DiffPIR, DPS, DPIR and ΠGDM beside deepinv's, with the same prior, operator and measurements.

deepinv runs twice: as it comes, and with its departures from the papers undone.
`--overhead` times each solver's own work instead, with a denoiser that costs one multiplication.
"""

import argparse
import math
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest import mock

import deepinv
import torch
from common import DEVICE, load, make_job, mean_scores, measure, prior_of, simulate, stopwatch

from acdc_exp.config.build import build_solver
from acdc_exp.core.random import BatchGenerator
from acdc_exp.data import datasets
from acdc_exp.engine.run import run
from acdc_exp.priors.wrappers import wrap_prior
from acdc_exp.solvers.ddpm import get_strided_sigmas

SETTINGS = {"ddrm": (), "diffpir": ("baseline.steps=20",), "dpir": ("baseline.steps=8", "baseline.ensemble=false")}
SETTINGS["pigdm"] = ("baseline.steps=50",)
SETTINGS["dps"] = ("baseline.steps=100", "baseline.zeta=2")


class Denoiser(deepinv.models.Denoiser):
    """Our prior, on [0, 1]."""

    def __init__(self, prior):
        super().__init__()
        self.prior = wrap_prior(prior)

    def forward(self, x, sigma, **_):
        return (self.prior(2 * x - 1, 2 * float(torch.as_tensor(sigma).flatten()[0])) + 1) / 2


class GlobalGenerator(BatchGenerator):
    """The noise that deepinv draws, so that the two samplers see the same numbers."""

    def __init__(self):
        torch.manual_seed(0)

    def like(self, x):
        return torch.randn_like(x)


def build_shared_problem(job, images):
    """With one mask for the batch; and its y on [0, 1]."""
    problem = simulate(job, *images)
    if job.name("task").startswith("inpaint"):
        problem.operator.singular_values = problem.operator.singular_values[:1]
    return problem, (problem.y + problem.operator(torch.ones_like(problem.y))) / 2


def build_physics(problem, singular_values):
    operator = problem.operator
    u = (lambda s: operator.rows.u @ s @ operator.columns.u.T) if hasattr(operator, "rows") else (lambda s: s)
    return deepinv.physics.DecomposablePhysics(
        U=u,
        U_adjoint=lambda y: operator.data_spectrum(y).clone(),  # deepinv's DDRM divides it in place
        V=operator.from_spectrum,
        V_adjoint=operator.to_spectrum,
        mask=singular_values.expand(1, *problem.shape[1:]).contiguous(),
        noise_model=deepinv.physics.GaussianNoise(problem.noise_std / 2),
    )


def ddrm(y, problem, denoiser, settings, aligned):
    """It divides its noise by √2, and drops singular values below the noise level."""
    s = problem.operator.truncate_singular_values(settings["cutoff"] if aligned else 0)
    physics = build_physics(problem, s)
    sigmas = [sigma / 2 for sigma in get_strided_sigmas(settings["steps"])]
    draw, gain = torch.randn_like, math.sqrt(2) if aligned else 1
    with mock.patch("torch.randn_like", lambda x: gain * draw(x)):
        return deepinv.sampling.DDRM(denoiser, sigmas, settings["eta"], settings["eta_b"])(y, physics)


def diffpir(y, problem, denoiser, settings, aligned):
    """Its ρ is twice the paper's for the same λ."""
    weight = settings["weight"] / (2 if aligned else 1)
    method = deepinv.sampling.DiffPIR(
        denoiser, deepinv.optim.L2(), problem.noise_std / 2, settings["steps"], settings["zeta"], weight, device=DEVICE
    )
    return method(y, build_physics(problem, problem.operator.singular_values))


def dpir(y, problem, denoiser, settings, aligned):
    """It starts from Aᵀy, not from the first guess."""
    method = deepinv.optim.DPIR(problem.noise_std / 2, denoiser, DEVICE)
    start = (problem.first_guess() + 1) / 2
    return method(y, build_physics(problem, problem.operator.singular_values), init=(start, start) if aligned else None)


def dps(y, problem, denoiser, settings, aligned):
    """It adds the gradient to the score, so its step is scaled by β_t; and it clips [0, 1] images to [-1, 1]."""
    zeta = settings["zeta"] * math.sqrt(math.prod(problem.shape[1:]) / (3 * 256 * 256))
    method = deepinv.sampling.DPS(denoiser, num_steps=settings["steps"] + 1, weight=zeta, device=DEVICE)
    if aligned:
        fidelity, gradient = method.data_fidelity, method.data_fidelity.grad
        levels = [float(method.sde.sigma_t(time)) for time in method.solver.timesteps]
        steps = iter(pairwise(levels))

        def constant_step(*arguments, **options):
            sigma, lower = next(steps)
            fidelity.weight = 2 * zeta * math.hypot(1, sigma) * math.hypot(1, lower) / (sigma**2 - lower**2)
            return gradient(*arguments, **options)

        fidelity.clip, fidelity.grad = [0, 1], constant_step
    return method(y, build_physics(problem, problem.operator.singular_values)).float()


def pigdm(y, problem, denoiser, settings, aligned):
    """It adds the guidance to the score, which weights it by about (σ² − σ_next²)/r²; the authors' code by 1."""
    sde = deepinv.sampling.VariancePreservingDiffusion(device=DEVICE)
    solver = deepinv.sampling.DDPMSolver(torch.linspace(1, 0, settings["steps"] + 1, dtype=torch.float64))
    fidelity = deepinv.sampling.PiGDMDataFidelity(denoiser)
    if aligned:
        gradient, steps = fidelity.grad, pairwise(float(sde.sigma_t(t)) for t in solver.timesteps)

        def constant_step(*arguments, **options):
            sigma, next_sigma = next(steps)
            r_squared = (sigma / 2) ** 2 / (1 + (sigma / 2) ** 2)  # on [0, 1]
            fidelity.weight = 2 * settings["weight"] * r_squared / (sigma**2 - next_sigma**2)
            return gradient(*arguments, **options)

        fidelity.grad = constant_step
    method = deepinv.sampling.PosteriorDiffusion(fidelity, denoiser, sde, solver, device=DEVICE)
    return method(y, build_physics(problem, problem.operator.singular_values)).float()


PEERS = {method.__name__: method for method in (ddrm, diffpir, dpir, dps, pigdm)}


def measure_cpu_seconds(function):
    """The minimum of three calls."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return min(seconds)


@torch.no_grad()
def compare_overhead(task, prior, images):
    """CPU time per denoiser call, without the network, as a fraction of one forward pass of `prior`."""

    def shrink(x, sigma):
        return 0.09 / (0.09 + sigma**2) * x

    network = prior_of(make_job(f"prior={prior}"))
    network_seconds = measure_cpu_seconds(partial(network, images[1].to(DEVICE), 0.3))
    for name in (*PEERS, "ddnm", "sitcom", "pnpdm", "pnp_flow"):
        overrides = SETTINGS.get(name, ("budget=0.2",))
        job = make_job(f"task={task}", f"baseline={name}", "preset=published", "sizes=px64", *overrides)
        problem, y = build_shared_problem(job, images)
        solve = partial(run, build_solver(job.groups, DEVICE), problem, shrink, BatchGenerator(range(len(y))))
        nfe, seconds = solve().cost["nfe"], measure_cpu_seconds(solve)
        line = f"{task:15} {name:8} {seconds / nfe / network_seconds:.1%} of a network call"
        if name in PEERS:
            peer = partial(PEERS[name], y, problem, Denoiser(shrink), job.groups["baseline"], False)
            line += f" | deepinv {measure_cpu_seconds(peer) / seconds:.2f}× ours"
        print(line, flush=True)


@torch.no_grad()
def compare_scores(method, task, prior, images):
    # deepinv's physics take one mask for a batch, so every image gets the name, and the draws, of the first.
    names, truth = [images[0][0]] * len(images[0]), images[1]
    job = make_job(
        f"task={task}",
        f"baseline={method.__name__}",
        f"prior={prior}",
        "preset=published",
        "sizes=px64",
        *SETTINGS[method.__name__],
    )
    problem, y = build_shared_problem(job, (names, truth))
    ours = [measure(job, (names, truth), ["psnr"], GlobalGenerator()) for _ in range(2)][-1]  # the first warms up
    line = f"{task:15} {method.__name__:8} ours {ours['psnr']:.2f} dB"
    for aligned in (False, True):
        torch.manual_seed(0)
        with stopwatch(seconds := []):
            result = method(y, problem, Denoiser(prior_of(job)), job.groups["baseline"], aligned)
        line += (
            f" | {'aligned' if aligned else 'deepinv'} {mean_scores(2 * result - 1, truth, ['psnr'])['psnr']:.2f} dB"
        )
    print(f"{line} | its time {seconds[0] / len(names) / ours['seconds']:.2f}× ours", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory of colour images; by default the demo's crops")
    parser.add_argument("--prior", default="compact")
    parser.add_argument("--images", type=int, default=12)
    parser.add_argument("--overhead", action="store_true")
    arguments = parser.parse_args()
    images = load(datasets.crops(arguments.data)[: arguments.images], 64)
    for task in ("gaussian_blur", "inpaint_random"):
        if arguments.overhead:
            compare_overhead(task, arguments.prior, images)
        else:
            for method in PEERS.values():
                compare_scores(method, task, arguments.prior, images)
