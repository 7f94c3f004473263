"""The W&B dashboard. `python -m acdc_exp.report.dashboard ENTITY [PROJECT]` saves it to an account."""

import argparse
import sys
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from acdc_exp.core.errors import get_first_line

METRICS = ("psnr", "ssim", "lpips")


def build_dashboard(entity: str, project: str) -> workspaces.Workspace:
    """A bar averages only the seeds and shards of one `experiment`. The other panels show single runs."""
    scores = [panels.BarPlot(title=metric, metrics=[metric], groupby="experiment") for metric in METRICS]
    costs = [
        panels.ScatterPlot(
            title=f"{metric} against {cost}", x=panels.SummaryMetric(cost), y=panels.SummaryMetric(metric), log_x=True
        )
        for metric in ("psnr", "lpips")
        for cost in ("nfe", "seconds")
    ]
    curves = [
        panels.LinePlot(title=key, x="iteration", y=[f"curve/{key}"]) for key in (*METRICS, "sigma", "primal_residual")
    ]
    training = [panels.LinePlot(title=key, x="step", y=[key]) for key in ("recent_loss", "psnr_0.1", "psnr_0.4")]
    sections: dict[str, list[Any]] = {
        "Scores": scores,
        "Quality against cost": costs,
        "Iterations": curves,
        "Images": [panels.MediaBrowser(media_keys=["grid"])],
        "Training": training,
    }
    return workspaces.Workspace(
        name="acdc_exp",
        entity=entity,
        project=project,
        sections=[workspaces.Section(name=name, panels=members, is_open=True) for name, members in sections.items()],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity")
    parser.add_argument("project", nargs="?", default="acdc_exp")
    arguments = parser.parse_args()
    try:
        print(build_dashboard(arguments.entity, arguments.project).save().url)
    except wandb.Error as error:
        sys.exit(f"error: {get_first_line(error)}; run `wandb login` first")
