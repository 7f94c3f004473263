"""Solving a measurement of any size in overlapping tiles."""

from dataclasses import replace
from typing import Any

import torch

from acdc_exp.core.display import Progress, make_subprogress
from acdc_exp.core.random import BatchGenerator, derive_seed
from acdc_exp.core.tiling import blend_into
from acdc_exp.engine.measurement import Measurement
from acdc_exp.engine.result import Result
from acdc_exp.engine.run import Callback
from acdc_exp.engine.solve import Method, Streams, solve

IMAGE_FIELDS = ("image", "spread", "error", "chosen", "samples")


def make_seeded_streams(seed: int, image_count: int = 1, tile_index: int = 0) -> Streams:
    """Every image gets the same stream, so its result does not depend on its index in the batch."""
    return lambda run: BatchGenerator(
        [derive_seed(seed, tile_index, run) if tile_index or run else derive_seed(seed, "solver")] * image_count
    )


def solve_in_tiles(
    method: Method,
    measurement: Measurement,
    seed: int,
    device: torch.device,
    progress: Progress = lambda done: None,
    callback: Callback | None = None,
) -> Result:
    """The result is on the CPU and covers the same field as y. Its `nfe` is that of one tile."""
    tiles, size = measurement.list_tiles(), [length * measurement.factor for length in measurement.y.shape[2:]]
    outputs: dict[str, Any] = {}
    seconds = squares = worst = 0.0
    for index, tile in enumerate(tiles):
        problem = measurement.build_problem((tile[0].source, tile[1].source), device)
        tile_progress = make_subprogress(progress, index / len(tiles), 1 / len(tiles))
        result = solve(method, problem, make_seeded_streams(seed, tile_index=index), tile_progress, callback)
        if not result.finite[0]:
            return result
        seconds, squares = seconds + result.cost["seconds"], squares + result.residual[0] ** 2
        worst = max(worst, result.worst_residual)
        for name in IMAGE_FIELDS:
            if (pixels := getattr(result, name)) is None:
                continue
            pixels = pixels[problem.operator.frame].cpu()
            if len(tiles) == 1:
                outputs[name] = pixels
            else:
                outputs[name] = outputs[name] if index else torch.zeros(*pixels.shape[:-2], *size)
                blend_into(outputs[name], pixels, tile)
    totals: dict[str, Any] = {"cost": result.cost | {"seconds": seconds}, "residual": [(squares / len(tiles)) ** 0.5]}
    return replace(result, runs=(), likelihood=measurement.likelihood, worst_residual=worst, **(totals | outputs))
