"""Deconvolving a z-stack in 3-D under photon noise, in overlapping blocks."""

from collections import Counter, deque
from dataclasses import replace
from itertools import islice, pairwise, product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acdc_exp.core.display import Progress, make_subprogress
from acdc_exp.core.errors import UserError
from acdc_exp.core.tensors import get_shape
from acdc_exp.core.tiling import blend_into, crop_tile, get_even_edges, split_axis
from acdc_exp.data.files.image_file import Series
from acdc_exp.data.volume_psf import VolumePsf
from acdc_exp.engine.result import Result
from acdc_exp.engine.solve import check_applies, solve
from acdc_exp.engine.tiled import make_seeded_streams
from acdc_exp.estimation.noise.photons import estimate_photon_noise
from acdc_exp.estimation.noise.white import estimate_white_noise_std
from acdc_exp.likelihoods import PoissonGaussian
from acdc_exp.likelihoods.base import MIN_NOISE_STD
from acdc_exp.operators.volume import VolumeConvolution
from acdc_exp.pipeline.images import MAX_SAMPLED_PAGES, ImageRestorer
from acdc_exp.pipeline.restore import Restored, SolverContext, check_finite
from acdc_exp.solvers.base import Problem
from acdc_exp.solvers.richardson_lucy import iterate_richardson_lucy
from acdc_exp.tasks.base import Task
from acdc_exp.tasks.deblurring import Blur

SLAB_DEPTH, BLOCK_SIZE = 48, 400  # of a block's core; an axis is split once it is half as long again
MAX_PAGE_PIXELS = 4096**2
INITIAL_STEPS = 15  # of Richardson–Lucy, whose peak sets the range
HEADROOMS = (1.5, 6)  # white over that peak; the second serves if the result reaches white
BACKGROUND_FRACTION = 0.2  # of the voxels, which must lie at the darkest level for it to count as a uniform background


def estimate_volume_noise(task: Task, y: Tensor) -> PoissonGaussian:
    """For y (1, Z, H, W). Its `black` is the lower bound of the result."""
    pages = list(y[0, :: -(-y.shape[1] // MAX_SAMPLED_PAGES), None])
    means, masks = F.avg_pool2d(torch.cat(pages), min(8, *y.shape[2:])), [None] * len(pages)
    darkest, contrast = float(means.min()), max(float(means.mean() - means.min()), MIN_NOISE_STD)
    noise = task.get_configured_noise() or estimate_photon_noise(pages, masks)
    if not isinstance(noise, PoissonGaussian):  # the photon noise that has the same variance at the mean
        variance = max(noise.level if noise else estimate_white_noise_std(pages, masks), MIN_NOISE_STD) ** 2
        noise = PoissonGaussian((variance / 2) ** 0.5, photons=4 * contrast / variance, black=darkest)
    # Without a uniform background, the sharp volume has gaps that are darker than any blurred voxel.
    gain = 2 / noise.photons
    has_background = (means < darkest + noise.std).float().mean() > BACKGROUND_FRACTION
    shift = 0 if has_background else min(noise.std**2 / gain, contrast)
    return replace(noise, std=max(noise.std**2 - gain * shift, 0) ** 0.5, black=noise.black - shift)


def _solve_block(
    y: Tensor, weights: Tensor, psf: Tensor, noise: PoissonGaussian, context: SolverContext, progress: Progress
) -> Result:
    """The block gets a range of its own, because deconvolution raises its peaks several times."""
    operator, intensity = VolumeConvolution(get_shape(y), psf).to(context.device), (y - noise.black).to(context.device)
    mask = None if weights.all() else weights.float().to(context.device)
    guess = deque(islice(iterate_richardson_lucy(operator, intensity, mask, is_accelerated=True), INITIAL_STEPS), 1)[0]
    cost = Counter[str]()
    for headroom in HEADROOMS:
        scale = max(headroom * float(guess[operator.frame].max()) / 2, MIN_NOISE_STD)
        likelihood = PoissonGaussian(noise.std / scale, photons=noise.photons * scale)
        problem = Problem(intensity / scale - 1, operator, likelihood, operator.shape, guess / scale - 1, mask)
        check_applies(context.method.solver, problem, operator.task)
        result = check_finite(
            solve(context.method, problem, make_seeded_streams(context.seed), progress, context.callback)
        )
        cost.update(result.cost)
        if result.image[operator.frame].max() < 1:
            break
    image = ((result.image[operator.frame] + 1) * scale + noise.black).cpu()
    return Result(image, result.finite, dict(cost), result.history, noise, operator, [scale * result.residual[0]])


class VolumeRestorer(ImageRestorer):
    """The pages of each channel form a volume. A page is cut from its slab, which is solved when first needed."""

    def __init__(self, task: Task, series: Series, context: SolverContext, psf: VolumePsf) -> None:
        super().__init__(task, series, context)
        self.channels = [series.channel(index) for index in range(series.count)]
        if self.channels.count(self.channels[0]) == 1:
            raise UserError(
                f"task.kernel has {len(psf.values)} pages, but the input has 1; give a 2-D kernel or a z-stack"
            )
        if sum(size > 1 for size in series.outer or ()) > 1 + (len(set(self.channels)) > 1):
            raise UserError(f"{series.name} has pages along {series.outer}; save each z-stack in a file of its own")
        if self.format.read_page(0)[..., 0].size > MAX_PAGE_PIXELS:
            raise UserError(f"a z-stack's pages are limited to {MAX_PAGE_PIXELS:,} pixels; crop {series.name}")
        if context.method.runs > 1 or context.method.uncertainty:
            raise UserError("a 3-D task.kernel does not support runs, samples or uncertainty; leave them out")
        self.psf = psf.resample(series.voxel_size)
        self.slabs: dict[int, tuple[range, list[Result]]] = {}

    def _solve_volume(self, y: Tensor, weights: Tensor, progress: Progress) -> Result:
        noise, output, blocks = estimate_volume_noise(self.task, y), torch.zeros_like(y), []
        axes = [
            split_axis(get_even_edges(size, BLOCK_SIZE), width // 2 + 8, 4)
            for size, width in zip(y.shape[2:], self.psf.shape[1:], strict=True)
        ]
        for index, tile in enumerate(tiles := list(product(*axes))):
            tile_progress = make_subprogress(progress, index / len(tiles), 1 / len(tiles))
            result = _solve_block(
                crop_tile(y, tile), crop_tile(weights, tile), self.psf, noise, self.context, tile_progress
            )
            blend_into(output, result.image, tile)
            blocks.append((result.cost["seconds"], result.residual[0] ** 2))
        seconds, squares = np.sum(blocks, 0).tolist()
        cost = result.cost | {"seconds": seconds / y.shape[1]}  # of one page
        return replace(result, image=output, cost=cost, residual=[(squares / len(tiles)) ** 0.5])

    def _solve_slab(self, indices: list[int], progress: Progress) -> list[Result]:
        """For each channel group, a result whose image is (C, Z, H, W)."""
        pages = [[self.correct_defects(part)[0] for part in self.format.decode_page(index)] for index in indices]
        results = []
        for parts in zip(*pages, strict=True):
            channel_count = max(len(part.pixels) for part in parts)
            y = torch.stack([part.pixels.expand(channel_count, -1, -1) for part in parts], 1)
            weights = torch.stack([part.get_measured_mask().expand(channel_count, -1, -1) for part in parts], 1)
            volumes = [self._solve_volume(*pair, progress) for pair in zip(y.split(1), weights.split(1), strict=True)]
            results.append(replace(volumes[0], image=torch.cat([volume.image for volume in volumes])))
        return results

    def restore_page(self, index: int, progress: Progress) -> Restored:
        channel = self.channels[index]
        indices = [other for other, value in enumerate(self.channels) if value == channel]
        z, edges = indices.index(index), get_even_edges(len(indices), SLAB_DEPTH)
        start, stop = next(core for core in pairwise(edges) if z < core[1])
        extent = range(max(start - len(self.psf) // 2, 0), min(stop + len(self.psf) // 2, len(indices)))
        if channel not in self.slabs or self.slabs[channel][0] != extent:
            self.slabs.pop(channel, None)
            slab_progress = make_subprogress(progress, 0, stop - z)
            self.slabs[channel] = extent, self._solve_slab(indices[extent.start : extent.stop], slab_progress)
        results = [
            replace(slab, image=slab.image[None, :, z - extent.start].clone()) for slab in self.slabs[channel][1]
        ]
        parts = self.format.decode_page(index)
        return Restored(self.encode_page(index, parts, [result.image for result in results]), results, parts)


def build_restorer(task: Task, series: Series, context: SolverContext) -> ImageRestorer:
    """In 3-D if the task's kernel is a volume, and otherwise page by page."""
    psf = task.volume_psf if isinstance(task, Blur) else None
    return ImageRestorer(task, series, context) if psf is None else VolumeRestorer(task, series, context, psf)
