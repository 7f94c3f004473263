"""The inputs of the paper's experiments. `python -m acdc_exp.data.fetch get|check DIRECTORY [--images-only]`."""

import argparse
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from acdc_exp.core.errors import UserError, get_first_line
from acdc_exp.core.weights import read_weights
from acdc_exp.data.datasets import folder
from acdc_exp.data.files import IMAGE_SUFFIXES

DRIVE = "https://drive.google.com/uc?id="
TEST_IMAGE_COUNT = 100
# A name without a suffix is a directory of images, published as a zip. The sets are those of DAPS.
IMAGE_SOURCES = {
    "ffhq": DRIVE + "1IzbnLWPpuIw6Z2E4IKrRByh6ihDE5QLO",
    "imagenet": DRIVE + "1pqVO-LYrRRL4bVxUidvy-Eb22edpuFCs",
}
SOURCES = IMAGE_SOURCES | {
    "ffhq.pt": DRIVE + "1BGwhRWUoguF-D8wlZ65tf227gp3cDUDh",
    "imagenet.pt": DRIVE + "1HAy7P19PckQLczVNXmVF-e_CRxq098uW",
    "GOPRO_wVAE.pth": DRIVE + "1vRoDpIsrTRYZKsOMPNbPcMtFDpCT6Foy",
    "drunet.pt": "https://github.com/cszn/KAIR/releases/download/v1.0/drunet_color.pth",
}


def _extract_images(archive: Path, target: Path) -> None:
    """Only images are taken, by their own names, so an archive cannot write elsewhere."""
    target.mkdir()
    with zipfile.ZipFile(archive) as members:
        for member in members.infolist():
            name = PurePosixPath(member.filename.replace("\\", "/")).name
            if Path(name).suffix.lower() in IMAGE_SUFFIXES and not name.startswith("."):
                with members.open(member) as packed, (target / name).open("xb") as file:
                    shutil.copyfileobj(packed, file)


def _download(url: str, target: Path) -> None:
    import gdown

    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fetching") as scratch:
        result = Path(scratch, "download")
        gdown.download(url, str(result), quiet=not sys.stderr.isatty(), use_cookies=False)
        if target.suffix:
            read_weights(result)  # an error page must not pass for a checkpoint
        else:
            _extract_images(result, result := Path(scratch, "images"))
        result.rename(target)


def fetch_inputs(root: Path, sources: Mapping[str, str]) -> list[str]:
    """Download the `sources` (file name to URL) that `root` lacks, and return a message for each failure."""
    root.mkdir(parents=True, exist_ok=True)
    failures = []
    for name, url in sources.items():
        try:
            if not (root / name).exists():
                _download(url, root / name)
        except Exception as error:  # whatever stops one download, the others should go on
            failures.append(f"cannot fetch {name} ({get_first_line(error)}); save {url} as {root / name}")
    return failures


def check_inputs(root: Path, sources: Mapping[str, str]) -> list[str]:
    """Return a message for each of the `sources` that is missing from `root` or is incomplete."""
    errors = []
    for name in sources:
        path = root / name
        try:
            if not path.exists():
                errors.append(f"{path} is missing; `make data` fetches it")
            elif not path.suffix and (count := len(folder(path))) < TEST_IMAGE_COUNT:
                errors.append(f"{path} has {count} of the {TEST_IMAGE_COUNT} images; add the others")
        except UserError as error:
            errors.append(str(error))
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["get", "check"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--images-only", action="store_true", help="skip the network weights")
    arguments = parser.parse_args()
    action = fetch_inputs if arguments.action == "get" else check_inputs
    messages = action(arguments.directory, IMAGE_SOURCES if arguments.images_only else SOURCES)
    sys.exit("\n".join(f"error: {message}" for message in messages) or None)
