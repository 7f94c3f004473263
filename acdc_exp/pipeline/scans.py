"""Reconstructing the slices of a CT or MRI scan."""

import torch

from acdc_exp.core.display import Progress
from acdc_exp.data.scans import Given
from acdc_exp.engine.solve import check_applies, solve
from acdc_exp.engine.tiled import make_seeded_streams
from acdc_exp.pipeline.restore import Restored, SolverContext, check_finite
from acdc_exp.pipeline.validation import exceeds_noise
from acdc_exp.tasks.instrument import Instrument

MISMATCH_RATIO = 3  # of the residual to the noise, from which the geometry or the coil maps must be wrong


class ScanRestorer:
    def __init__(self, task: Instrument, source: Given, context: SolverContext) -> None:
        self.task, self.scan, self.context = task, task.open(source), context
        self.count = self.scan.slices

    @torch.no_grad()
    def restore_page(self, index: int, progress: Progress) -> Restored:
        """The result's `image` is for display, and its `error` is in the page's units."""
        scan_slice, context = self.task.build_slice(self.scan, index), self.context
        problem = scan_slice.problem.to(context.device)
        check_applies(context.method.solver, problem, problem.operator.task)
        result = check_finite(
            solve(context.method, problem, make_seeded_streams(context.seed), progress, context.callback)
        )
        if result.cost["nfe"] and exceeds_noise(result, problem.noise_variance**0.5, MISMATCH_RATIO):
            result.doubt = f"no image fits this measurement within its noise; {self.task.advice}"
        x = torch.stack([run.image for run in result.runs]).mean(0)
        x = scan_slice.as_pixels(x) if result.runs[0].is_fitted else x
        result.image, result.found = problem.operator.to_display_image(x).clamp(-1, 1).cpu(), scan_slice.found
        result.error = None if result.error is None else scan_slice.unit * result.error.cpu()
        runs = result.runs if context.method.is_sampling else ()
        samples = [scan_slice.in_units(scan_slice.as_pixels(run.image).cpu()).numpy() for run in runs]
        return Restored(scan_slice.in_units(x.cpu()).numpy(), [result], samples=samples)
