"""The settings under `report`. conf/config.yaml describes each."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from acdc_exp.core.constraints import NonNegativeInt, PositiveInt
from acdc_exp.core.errors import UserError

COLUMN_WIDTH, TEXT_WIDTH = 3.25, 6.75  # of a two-column page, in inches
ZoomBox = tuple[NonNegativeInt, NonNegativeInt, PositiveInt]  # left, top and size, in pixels of the ground truth


@dataclass(frozen=True)
class ReportOptions:
    across: Literal["auto", "dataset", "task", "noise", "method"] = "auto"
    intervals: bool = False
    spread: bool = False
    seeds: list[int] | None = None
    methods: list[str] | dict[str, str | None] | None = None
    reference: str | None = None
    published: list[str] = field(default_factory=list)
    images: list[str] | None = None
    zoom: list[ZoomBox | None] = field(default_factory=list)
    x: str | None = None
    y: str | list[str] | None = None
    width: Annotated[float, Field(ge=2.5, le=20)] = COLUMN_WIDTH

    @property
    def deviation(self) -> str | None:
        """The attribute of Score that follows the ± sign in tables and gives the error bars of plots."""
        return "interval" if self.intervals else "seed_std" if self.spread else None

    def __post_init__(self) -> None:
        if self.intervals and self.spread:
            raise UserError("report.intervals and report.spread both follow the ± sign; set only one")
        if len(self.zoom) > len(self.images or ()):
            raise UserError("report.zoom has more boxes than report.images has names; name the image of each box")
