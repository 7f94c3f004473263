"""dry_run=true: the cost of a job, with no network loaded and nothing written."""

from acdc_exp.config.budget import count_nfe
from acdc_exp.config.job import Job
from acdc_exp.config.options import MethodOptions
from acdc_exp.core.display import print_message


def count_calls(job: Job[MethodOptions]) -> int:
    """The NFE of one run on one image."""
    return count_nfe(job.groups) if job.uses_prior else 0


def print_cost(job: Job[MethodOptions], image_count: int) -> int:
    """Print the job's NFE and output directory, and return its NFE over `image_count` images (0 if unknown)."""
    nfe = count_calls(job) * job.options.runs
    total = f" × {image_count} images = {nfe * image_count:,}" if image_count else ""
    name = f"{job.name('task')} {job.name('dataset')} {job.method_label()}"
    print_message(f"{name}: {nfe} NFE{total} -> {job.get_output_directory()}")
    return nfe * image_count
