"""Copies what `make figures` has drawn under the paper's numbers. `python -m acdc_exp.report.paper_figures OUT`."""

import shutil
import sys
from pathlib import Path


def _get_figure_pattern(sweep: str, task: str, kind: str | None = None) -> str:
    return f"{sweep}/report/figures/table*[0-9]_{task}_{kind or sweep}"


COST_TASKS = ("sr", "gaussian_blur", "inpaint_random", "inpaint_box", "motion_blur", "phase_retrieval")
COMPARISON_TASKS = {
    2: "inpaint_random",
    3: "inpaint_box",
    4: "motion_blur",
    16: "sr",
    17: "inpaint_random",
    18: "motion_blur",
}
FIGURES = {
    1: _get_figure_pattern("corrections", "sr", "pictures"),
    5: _get_figure_pattern("dc_steps", "phase_retrieval"),
    6: _get_figure_pattern("stages", "sr"),
    7: "assumptions/*/figures/smoothness",
    8: "assumptions/*/figures/coercivity",
    9: _get_figure_pattern("lpips_term", "inpaint_box", "pictures"),
    **{number: _get_figure_pattern("cost", task) for number, task in enumerate(COST_TASKS, 10)},
    **{number: _get_figure_pattern("pictures", task) for number, task in COMPARISON_TASKS.items()},
}


def gather_figures(out: Path) -> list[int]:
    """Returns the missing numbers. Of two datasets, Figures 2 to 4 show the second and the others the first."""
    (directory := out / "figures").mkdir(parents=True, exist_ok=True)
    missing = []
    for number, pattern in sorted(FIGURES.items()):
        found = sorted(out.glob(f"{pattern}.png"), key=lambda file: (len(file.name), file.name))
        for suffix in (".png", ".pdf") if found else ():
            shutil.copyfile(found[-(2 <= number <= 4)].with_suffix(suffix), directory / f"figure{number:02}{suffix}")
        missing += [] if found else [number]
    return missing


if __name__ == "__main__":
    if missing := gather_figures(Path(sys.argv[1])):
        sys.exit(f"error: no run has drawn Figure {', '.join(map(str, missing))}; see the failures above")
    print(f"The paper's figures: {Path(sys.argv[1]) / 'figures'}")
