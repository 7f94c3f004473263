"""The sentences that explain a set of result tables. Each appears only if the tables need it."""

from collections.abc import Iterator, Sequence

from acdc_exp.report.published import PUBLISHED_NOTE
from acdc_exp.report.results import ResultTable, group_by
from acdc_exp.report.statistics import SIGNIFICANCE
from acdc_exp.store.features import describe_sample_bias

DEVIATIONS = {
    None: "",
    "interval": ", ± the half-width of a 95% t interval over the images",
    "seed_std": ", ± the standard deviation between seeds",
}
METRIC_NOTES = {
    "lpips": "LPIPS uses VGG-16 with average pooling, as in DAPS and AC-DC.",
    "lpips_vgg": "LPIPS-VGG is the standard variant, with max pooling.",
    "fd_dino": "FD-DINO is the Fréchet distance of DINOv2 ViT-S/14 features.",
    "residual": "Residual is the RMS of y - A(x).",
    "crps": "CRPS is per pixel, for a range of 1.",
    "diversity": "Diversity is the RMS of the samples' standard deviation.",
    "coverage": "Coverage is best when nearest to its nominal value.",
}
DIFFERENCES_NOTE = (
    "Δ is the mean difference per image, ± the half-width of its uncorrected 95% t interval. p is from a two-sided "
    "paired t-test, with Holm's correction over the methods of each task, dataset and metric."
)


def describe_symbols(tables: Sequence[ResultTable], deviation: str | None) -> Iterator[str]:
    rows = [row for table in tables for row in table.finished_rows]
    scores = [score for row in rows for score in row.scores.values()]
    counts = " or ".join(map(str, sorted({row.image_count for row in rows}))) or "0"
    seeds = " and the seeds" if any(len(table.seeds) > 1 for table in tables) else ""
    yield f"Means over {counts} images{seeds}{DEVIATIONS[deviation]}."
    if any(score.rank for score in scores):
        yield "The best is bold and the second best underlined."
        yield f"†: not significantly different from the best (paired t-test, p ≥ {SIGNIFICANCE}, uncorrected)."
    if any(row.was_tuned_here for row in rows):
        yield "‡: tuned on these images."
    devices = " or ".join(sorted({row.experiment.manifest.get("device", "an unrecorded device") for row in rows}))
    backward = " (+ backward passes)" if any(row.costs.get("backward") for row in rows) else ""
    yield f"NFE{backward} and seconds are per image" + (f", on {devices}." if devices else ".")


def describe_metrics(tables: Sequence[ResultTable]) -> Iterator[str]:
    names = dict.fromkeys(name for table in tables for name in table.metrics)
    yield from (METRIC_NOTES[name] for name in names if name in METRIC_NOTES)
    warnings = (describe_sample_bias(t.metrics, row.image_count) for t in tables for row in t.finished_rows[:1])
    yield from dict.fromkeys(filter(None, warnings))


def describe_methods(tables: Sequence[ResultTable]) -> Iterator[str]:
    rows = [row for table in tables for row in table.finished_rows]
    origins = []
    for group in group_by((row for row in rows if row.origin), lambda row: row.origin):
        names = ", ".join(dict.fromkeys(row.name for row in group))
        origins.append(f"{group[0].origin.replace(', changed', ' and then changed')} for {names}")
    if origins:
        yield f"Hyperparameters are {'; '.join(origins)}."
    priors = {r.experiment.identity["prior"]["name"] for r in rows if r.experiment.manifest.get("through_solver")}
    yield from (f"The prior {name} was trained through the AC-DC solver." for name in sorted(priors))
    if any(table.published_rows for table in tables):
        yield PUBLISHED_NOTE


def describe_detailed_tables(tables: Sequence[ResultTable]) -> str:
    sentences = [
        *describe_symbols(tables, "interval"),
        "The column p is the test against the best on the first metric.",
    ]
    sentences += [DIFFERENCES_NOTE] * any(table.reference for table in tables)
    return " ".join([*sentences, *describe_metrics(tables), *describe_methods(tables)])
