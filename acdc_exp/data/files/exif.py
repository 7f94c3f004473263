"""EXIF for a restored image: upright, of its new size, and without the old thumbnail."""

from contextlib import suppress
from numbers import Real
from typing import Any

from PIL import ExifTags, Image

Tag, Directory = ExifTags.Base, ExifTags.IFD
RESOLUTION_TAGS = (Tag.XResolution, Tag.YResolution), (Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution)
STALE_TAGS = {Tag.Orientation, Tag.ImageWidth, Tag.ImageLength, Tag.JpegIFOffset, Tag.JpegIFByteCount}
STALE_TAGS |= set(Directory) - {Directory.MakerNote}  # type: ignore[arg-type]
MAIN_DIRECTORY = 0  # the directory that points to the others
TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


def _is_writable(directory: int, tag: int, value: Any) -> bool:
    """Cameras and editors mistype tags, and Pillow then raises on saving."""
    trial = Image.Exif()
    try:
        trial.update({tag: value} if directory == MAIN_DIRECTORY else {directory: {tag: value}})
        return bool(trial.tobytes())
    except Exception:
        return False


def update_exif(exif: Image.Exif, size: tuple[int, int], factor: int) -> dict[int, dict[int, Any]]:
    """The tags of the main, camera and GPS directories for an image of `size` (height, width), upscaled by `factor`."""
    step, directories = -1 if exif.get(Tag.Orientation) in TRANSPOSING_ORIENTATIONS else 1, {}
    new_sizes: dict[int, Any] = {Tag.ExifImageHeight: size[0], Tag.ExifImageWidth: size[1]}
    for directory in (MAIN_DIRECTORY, Directory.Exif, Directory.GPSInfo):
        with suppress(Exception):  # an unreadable directory is omitted
            old_tags = exif if directory == MAIN_DIRECTORY else exif.get_ifd(directory)
            tags = {tag: new_sizes.get(tag, value) for tag, value in old_tags.items() if tag not in STALE_TAGS}
            tags = {tag: value for tag, value in tags.items() if _is_writable(directory, tag, value)}
            for pair in RESOLUTION_TAGS:
                resolutions = zip(pair, [tags.get(tag) for tag in pair[::step]], strict=True)
                tags |= {tag: factor * float(value) for tag, value in resolutions if isinstance(value, Real)}
            directories[directory] = tags
    return {directory: tags for directory, tags in directories.items() if tags}
