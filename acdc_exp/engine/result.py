"""What solving a problem gives."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from html import escape

from torch import Tensor

from acdc_exp.data.images import ImageWithDepth, to_pillow
from acdc_exp.engine.run import History, Run
from acdc_exp.likelihoods import Likelihood
from acdc_exp.operators import Operator

SHOWN_IMAGES, SHOWN_SIDE = 8, 768


@dataclass(repr=False)
class Result:
    image: Tensor  # (B, C, H, W) in [-1, 1]; of several runs, their mean
    finite: list[bool]  # false for an image that diverged
    cost: dict[str, float]  # of one image: nfe, backward and seconds
    history: list[History]  # for each image, of the first run
    likelihood: Likelihood  # as given or estimated
    operator: Operator  # of an image solved in windows: the last one's
    residual: list[float]  # for each image, the RMS of y − A(image)
    worst_residual: float = 0.0  # the same in the patch of y where it is largest
    runs: Sequence[Run] = ()
    spread: Tensor | None = None  # of several runs: the standard deviation of each pixel
    error: Tensor | None = None  # under `uncertainty`: the standard deviation of each pixel's error
    chosen: Tensor | None = None  # of several runs on an ambiguous operator: the most plausible
    samples: Tensor | None = None  # under `samples=N`: (N, B, C, H, W)
    found: dict[str, float] = field(default_factory=dict)  # what else the task has measured
    doubt: str | None = None  # why the task does not seem to describe the image
    remark: str | None = None  # whatever else the user should be told
    kernel: Tensor | None = None  # of a blur that was estimated

    @property
    def noise_std(self) -> float:
        return self.likelihood.level

    def map_images(self, function: Callable[[Tensor], Tensor]) -> None:
        """Apply `function` to every estimate of the image."""
        self.image = function(self.image)
        self.chosen, self.samples = (x if x is None else function(x) for x in (self.chosen, self.samples))

    def paste_into(self, background: Tensor, box: tuple[slice, slice]) -> None:
        """Extend a result for the `box` of an image to the whole. The rest is `background`, with no error."""

        def paste(inside: Tensor, outside: Tensor) -> Tensor:
            outside = outside.expand(*inside.shape[:-2], -1, -1).clone()
            outside[(..., *box)] = inside
            return outside

        if self.image.shape != background.shape:
            self.map_images(lambda inside: paste(inside, background))
            self.spread, self.error = (x if x is None else paste(x, 0 * background) for x in (self.spread, self.error))

    def get_metrics(self, index: int = 0) -> dict[str, float]:
        return {"noise_std": self.noise_std, "residual": self.residual[index]} | self.found | self.cost

    def _caption(self, index: int) -> str:
        return ", ".join(f"{key} {value:.4g}" for key, value in self.get_metrics(index).items())

    def __repr__(self) -> str:
        return f"Result({'×'.join(map(str, self.image.shape))}, {self._caption(0)})"

    def _repr_html_(self) -> str:
        figures = []
        shown = self.image[:SHOWN_IMAGES]
        for index, pixels in enumerate(2 * shown.abs() - 1 if shown.is_complex() else shown):
            image, file = to_pillow(ImageWithDepth(pixels if len(pixels) == 3 else pixels[:1], 8)), io.BytesIO()
            image.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
            image.save(file, "PNG")
            figures.append(
                f'<figure><img alt="result" src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">'
                f"<figcaption>{escape(self._caption(index))}</figcaption></figure>"
            )
        return "".join(figures)
