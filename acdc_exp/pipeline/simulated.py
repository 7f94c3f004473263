"""What a method may know of a simulated problem: the estimates that a user's measurement would get."""

import math
from dataclasses import replace

import torch

from acdc_exp.likelihoods import WhiteGaussian
from acdc_exp.operators import Convolution
from acdc_exp.pipeline.defects import correct_batch
from acdc_exp.pipeline.psf import estimate_psf
from acdc_exp.solvers.base import Problem
from acdc_exp.tasks.base import Task
from acdc_exp.tasks.deblurring import Blur
from acdc_exp.tasks.picture import PictureTask


def estimate_problem(task: Task, problem: Problem) -> tuple[Problem, dict[str, float]]:
    """`problem` with its outliers rejected and a hidden PSF estimated, and the cost of that for one image."""
    if isinstance(task, PictureTask) and task.impulse and task.detects_defects():
        y, weights = correct_batch(problem.y, is_detecting=True)
        problem = replace(problem, y=y, weights=weights)
    if not (isinstance(task, Blur) and task.blind):
        return problem, {}
    kernel, cost = estimate_psf(task, problem.y, std := problem.noise_std)
    operator = Convolution(problem.shape, torch.ones(1, 1) if kernel is None else kernel).to(problem.y.device)
    likelihood = WhiteGaussian(math.hypot(std, task.estimate_model_error(problem.y, std)))
    return replace(problem, operator=operator, likelihood=likelihood), cost
