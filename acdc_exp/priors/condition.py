"""What a prior can be given beside the image and σ."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Condition:
    """The default describes white noise.

    Attributes:
        noise_spectrum: (B, 2, bands), the std of luma and chroma noise in each frequency band, in units of σ.
        noise_gain: (B, C, H, W), the factor on the noise at each pixel. It comes with `noise_spectrum`.
        solver_features: (B, features), the problem and iteration of the solver whose iterate is denoised.
        is_complex: whether the image holds parts of a complex-valued iterate.
        is_replicated: whether the image is a grey one in three equal channels. `Prior` sets it.
        is_jpeg: whether the error is that of JPEG compression, with σ from `JpegNoise`.
        with_variance: whether to append a DDPM's learned variance, where `PriorSpec.has_variance`.
    """

    noise_spectrum: Tensor | None = None
    noise_gain: Tensor | None = None
    solver_features: Tensor | None = None
    is_complex: bool = False
    is_replicated: bool = False
    is_jpeg: bool = False
    with_variance: bool = False

    @property
    def is_default(self) -> bool:
        """Whether it needs none of a network's optional inputs."""
        return self.noise_spectrum is None and self.solver_features is None and not self.is_jpeg


WHITE_NOISE = Condition()
