"""Flat bars that were painted round an image afterwards, perhaps with a caption in them."""

from torch import Tensor

FLAT = 0.01  # how much a painted colour may vary, as under mild compression
MIN_FRACTION = 0.3  # of a row through a caption, which has the bar's colour
STEP = 3  # how much larger the step at a bar's edge is than the next one


def _measure_border_depth(image: Tensor) -> int:
    """Of a bar at the top of (C, H, W). A blank sky is no bar: it fades into the scene, as blur makes it."""
    rows = image[:, : image.shape[1] // 2]
    if rows.shape[1] < 3:
        return 0
    shares = ((rows - rows[:, :1].median(2, True).values).abs().amax(0) <= FLAT).float().mean(1)
    steps = rows.diff(dim=1).abs().mean((0, 2))
    is_edge = (shares[:-2] > 0.95) & (shares[1:-1] < 0.5) & (steps[:-1] > STEP * steps[1:] + FLAT)
    ends = (is_edge & (shares[:-2].cummin(0).values > MIN_FRACTION)).nonzero()
    return int(ends[-1]) + 1 if len(ends) else 0


def find_content_box(image: Tensor) -> tuple[slice, slice]:
    """The rows and columns of an image (C, H, W) that are not in a bar."""
    sparse = [image[..., :: image.shape[2] // 256 + 1], image.mT[..., :: image.shape[1] // 256 + 1]]
    (top, bottom), (left, right) = (
        (_measure_border_depth(view), _measure_border_depth(view.flip(1))) for view in sparse
    )
    return slice(top, image.shape[1] - bottom), slice(left, image.shape[2] - right)
