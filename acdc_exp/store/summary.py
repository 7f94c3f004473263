"""Averages over a run's finished images."""

from collections import defaultdict
from statistics import fmean

from acdc_exp.store.records import FINISHED, Row


def summarise(rows: list[Row]) -> list[Row]:
    """One row for the single runs, and one for each way of combining them."""
    kinds: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row["status"] in FINISHED:
            kinds[row["run"] if isinstance(row["run"], str) else "single"].append(row)

    summary = []
    for kind, members in kinds.items():
        columns: dict[str, list[float]] = defaultdict(list)
        for row in members:
            for key, value in row.items():
                if key != "run" and isinstance(value, int | float):
                    columns[key].append(value)
        means = {key: fmean(values) for key, values in columns.items()}
        summary.append({"run": kind, "image_count": len({row["image"] for row in members})} | means)
    return summary
