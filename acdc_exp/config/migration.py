"""Settings that an earlier release saved, in today's form."""

from typing import Any

MOVED = {
    "acdc_exp.operators.CircularBlur": "acdc_exp.tasks.blur.CircularBlur",
    "acdc_exp.operators.Downsampling": "acdc_exp.tasks.super_resolution.SuperResolution",
    "acdc_exp.operators.GaussianBlur": "acdc_exp.tasks.blur.GaussianBlur",
    "acdc_exp.operators.HighDynamicRange": "acdc_exp.tasks.pointwise.Clipping",
    "acdc_exp.operators.Identity": "acdc_exp.tasks.pointwise.Denoising",
    "acdc_exp.operators.NonlinearBlur": "acdc_exp.tasks.blur.NonlinearBlur",
    "acdc_exp.operators.PhaseRetrieval": "acdc_exp.tasks.phase.PhaseRetrieval",
    "acdc_exp.operators.QuantizedProjections": "acdc_exp.tasks.compressed_sensing.QuantisedSensing",
    "acdc_exp.operators.Tomography": "acdc_exp.tasks.ct.ComputedTomography",
    "acdc_exp.operators.drawn.box_inpainting": "acdc_exp.tasks.inpainting.BoxInpainting",
    "acdc_exp.operators.drawn.motion_blur": "acdc_exp.tasks.blur.MotionBlur",
    "acdc_exp.operators.drawn.random_inpainting": "acdc_exp.tasks.inpainting.RandomInpainting",
    "acdc_exp.operators.drawn.saturated_blur": "acdc_exp.tasks.blur.SaturatedBlur",
    "acdc_exp.runs.outside.Files": "acdc_exp.runs.external_results.Files",
    "acdc_exp.tasks.enlarging.SuperResolution": "acdc_exp.tasks.super_resolution.SuperResolution",
    "acdc_exp.tasks.sensing.QuantisedSensing": "acdc_exp.tasks.compressed_sensing.QuantisedSensing",
    "acdc_exp.runs.terms.LpipsToReference": "acdc_exp.metrics.LpipsToReference",
}
REMOVED_SCHEDULE_KEYS = ("recolour", "sharpness", "least_detail", "most_detail")


def migrate_targets(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {
        key: MOVED.get(value, value) if key == "_target_" else migrate_targets(value) for key, value in settings.items()
    }


def migrate_schedule(schedule: dict[str, Any]) -> dict[str, Any]:
    """To run it again. A report keeps the removed keys, which tell old runs apart."""
    kept = {key: value for key, value in schedule.items() if key not in REMOVED_SCHEDULE_KEYS}
    return kept | {"chains": 1} if kept.get("chains", 1) is None else kept
