"""Images side by side, under column headings."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acdc_exp.core.files import write_atomically

GAP = 4
LINE = 16


def _convert_to_rgb8(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    return image.convert("RGB")


def make_thumbnails(images: Sequence[Image.Image | None], longest: int, like: int = 0) -> list[Image.Image | None]:
    """The images at the shape of `images[like]`. Small ones are enlarged without smoothing, to show what they have."""
    model = images[like]
    assert model is not None
    width, height = (max(round(side * longest / max(model.size)), 1) for side in model.size)
    sharp, smooth = Image.Resampling.NEAREST, Image.Resampling.LANCZOS
    return [
        image
        and _convert_to_rgb8(image).resize((width, height), sharp if width >= image.width else smooth, reducing_gap=2)
        for image in images
    ]


def make_image_row(
    files: Sequence[Path], longest: int | Callable[[int], int], damaged: list[Path] | None = None
) -> list[Image.Image | None]:
    """A file that is missing or damaged leaves a gap. `longest` may be a function of the first one's side."""

    def load_image(file: Path) -> Image.Image | None:
        try:
            with Image.open(file) as image:
                return image.copy()
        except (OSError, SyntaxError):
            if damaged is not None and file.is_file():
                damaged.append(file)
            return None

    images = list(map(load_image, files))
    if not images[0]:
        return []
    return make_thumbnails(images, longest(max(images[0].size)) if callable(longest) else longest)


def _wrap_text(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") > width:
            lines.append("")
        for character in f" {word}" if lines[-1] else word:
            if font.getlength(lines[-1] + character) > width:
                lines.append("")
            lines[-1] += character
    return lines


def save_grid(
    path: Path, headings: Sequence[str], rows: Sequence[Sequence[Image.Image | None]], row_labels: Sequence[str] = ()
) -> None:
    width = max(64, *(image.width for row in rows for image in row if image)) + GAP
    heights = [max(image.height for image in row if image) + GAP for row in rows]
    font = ImageFont.load_default(13)
    titles = [_wrap_text(heading, font, width - GAP) for heading in headings]
    top = LINE * max(map(len, titles)) + GAP
    sheet = Image.new("RGB", (width * len(headings) - GAP, top + sum(heights) - GAP), "white")
    draw = ImageDraw.Draw(sheet)
    for column, lines in enumerate(titles):
        for number, line in enumerate(lines):
            draw.text((column * width + (width - GAP) / 2, (number + 0.6) * LINE), line, "black", font, anchor="mm")
    for index, row in enumerate(rows):
        for column, image in enumerate(row):
            if image:
                sheet.paste(image, (column * width, top + sum(heights[:index])))
    for index, label in enumerate(row_labels):
        position = GAP, top + sum(heights[:index]) + GAP
        draw.multiline_text(
            position,
            "\n".join(_wrap_text(label, font, width - 3 * GAP)),
            "white",
            font,
            stroke_width=2,
            stroke_fill="black",
        )
    with write_atomically(path) as file:
        sheet.save(file, "PNG", compress_level=3)
