"""Converting tensors, nested lists and PIL images to NumPy arrays."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.data.files.image_file import translate_read_errors


def has_alpha_channel(image: Image.Image) -> bool:
    """Whether the last channel of the image's array is alpha."""
    return image.has_transparency_data and image.mode[0] not in "IF"


def _convert_pil_image(image: Image.Image) -> np.ndarray:
    """Palette indices and other colour spaces become RGB, as they do in a file."""
    has_alpha = has_alpha_channel(image)
    if image.mode[0] in "1IF" and not has_alpha:
        return np.asarray(image)
    is_grey = image.mode in ("1", "L", "LA", "La")
    return np.asarray(image.convert(("L" if is_grey else "RGB") + "A" * has_alpha))


def convert_to_array(value: Any, name: str) -> np.ndarray:
    """`name` is that of the argument, for error messages."""
    if isinstance(value, Image.Image):
        with translate_read_errors(name):  # Pillow decodes a file lazily
            return _convert_pil_image(value)
    if isinstance(value, Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if isinstance(value, list | tuple):
        value = [convert_to_array(item, name) if isinstance(item, Tensor | Image.Image) else item for item in value]
    try:
        return np.asarray(value)
    except ValueError as error:
        raise UserError(f"{name} is not a rectangular array of numbers: {get_first_line(error)}") from error
