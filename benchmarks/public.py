"""The field's standard tables: our default beside the published figures. docs/results.md says what DATA holds."""

import argparse
import csv
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from common import DEVICE
from PIL import Image
from torch import Tensor

import acdc_exp
from acdc_exp.core.random import BatchGenerator
from acdc_exp.core.registration import align_image
from acdc_exp.data import datasets
from acdc_exp.data.images import ImageWithDepth, from_integers, to_integers
from acdc_exp.data.jpeg import compress_jpeg
from acdc_exp.metrics import luma, psnr
from acdc_exp.operators import Downsampling, Identity
from acdc_exp.operators.circular import CircularConvolution


def pictures(directory: Path) -> list[Tensor]:
    return [source.read().pixels[None].to(DEVICE) for source in datasets.folder(directory)]


def rounded(images: Tensor) -> Tensor:
    return from_integers(to_integers(ImageWithDepth(images[0], 8))).pixels[None].to(DEVICE)


def inside(x: Tensor, border: int) -> Tensor:
    return x[..., border:-border, border:-border]


def noisy_score(truth: Tensor, operator, noise_std: float, seed: int, method: dict) -> float:
    y = operator.to(DEVICE)(truth) + noise_std * BatchGenerator([seed]).like(truth)
    return psnr(rounded(acdc_exp.restore(y, operator, noise_std, **method)), truth).item()


def denoising(directories: list[Path], level: float, method: dict) -> Iterator[float]:
    return (noisy_score(x, Identity(), level / 127.5, seed, method) for seed, x in enumerate(pictures(directories[0])))


def deblurring(directories: list[Path], level: float, method: dict) -> Iterator[float]:
    """Levin's eight kernels, a 9×9 box and a Gaussian of std 1.6, on the middles of the first ten images."""
    bell = np.exp(-(np.hypot(*np.indices((25, 25)) - 12) ** 2) / (2 * 1.6**2))
    kernels = [*map(np.load, sorted(directories[1].glob("*.npy"))), np.ones((9, 9)), bell]
    for index, x in enumerate(pictures(directories[0])[:10]):
        top, left = ((length - 256) // 2 for length in x.shape[2:])
        x = x[..., top : top + 256, left : left + 256]
        for seed, kernel in enumerate(kernels, 10 * index):
            operator = CircularConvolution(x.shape, torch.from_numpy(kernel / kernel.sum()))
            yield noisy_score(x, operator, 2 * level, seed, method)


def enlarging(directories: list[Path], factor: int, method: dict) -> Iterator[float]:
    for x in pictures(directories[0]):
        x = x[..., : x.shape[2] // factor * factor, : x.shape[3] // factor * factor]
        operator = Downsampling(x.shape, factor).to(DEVICE)
        result = rounded(acdc_exp.restore(rounded(operator(x)), operator, 0, **method))
        yield psnr(inside(luma(result), factor), inside(luma(x), factor)).item()


def remove_jpeg_artefacts(directories: list[Path], quality: int, method: dict) -> Iterator[float]:
    """With 4:2:0 chroma, scored on RGB. The quality is estimated from the decoded pixels."""
    for x in pictures(directories[0]):
        decoded = to_integers(ImageWithDepth(compress_jpeg(x[0], quality), 8))
        yield psnr(_pixels(acdc_exp.restore_image(decoded, "denoise", **method))[None], x.cpu()).item()


def _pixels(image: Path | np.ndarray) -> Tensor:
    return from_integers(np.atleast_3d(np.array(Image.open(image)) if isinstance(image, Path) else image)).pixels


def real_noise(directories: list[Path], setting: str, method: dict) -> Iterator[float]:
    scores = {}
    for file in sorted((directories[0] / "noisy").iterdir()):
        result = _pixels(acdc_exp.restore_image(file, "denoise", **method))
        scores[file.stem] = psnr(result[None], _pixels(directories[0] / "truth" / file.name)[None]).item()
    if directories[0].name == "fmd":
        print(f"  without *_1, which may be tuned on: {fmean(v for k, v in scores.items() if k[-2:] != '_1'):.2f} dB")
    return iter(scores.values())


def real_shake(is_known: bool) -> Callable[..., Iterator[float]]:
    def scores(directories: list[Path], setting: str, method: dict) -> Iterator[float]:
        """Without a border of 15, at the best shift in quarter pixels."""
        gains = []
        for file in sorted((directories[0] / "blurred").iterdir()):
            kernel = {"kernel": next((directories[0] / "kernels").glob(f"{file.stem}.*"))} if is_known else {}
            truth = _pixels(directories[0] / "truth" / file.name)
            before, after = (
                psnr(inside(align_image(_pixels(x), truth, 15), 15)[None], inside(truth, 15)[None]).item()
                for x in (file, acdc_exp.restore_image(file, "motion_blur", **kernel, **method))
            )
            gains.append(after - before)
            yield after
        print(f"  the least gain over the input is {min(gains):+.2f} dB")

    return scores


class Protocol(NamedTuple):
    scores: Callable[..., Iterator[float]]
    sets: list[str]
    settings: tuple = ("",)


PROTOCOLS = {
    "set12_denoise": Protocol(denoising, ["set12"], (15, 25, 50)),
    "cbsd68_denoise": Protocol(denoising, ["cbsd68"], (15, 25, 50)),
    "cbsd10_deblur": Protocol(deblurring, ["cbsd68", "kernels"], (0.01, 0.03, 0.05)),
    "set5_sr": Protocol(enlarging, ["set5"], (2, 3, 4)),
    "live1_jpeg": Protocol(remove_jpeg_artefacts, ["live1"], (10, 20, 30, 40)),
    "cc15": Protocol(real_noise, ["cc15"]),
    "fmd": Protocol(real_noise, ["fmd"]),
    "levin_known": Protocol(real_shake(True), ["levin"]),
    "levin_blind": Protocol(real_shake(False), ["levin"]),
}
ORIGINS = {
    "set12": "testsets/set12 of github.com/cszn/DPIR",
    "set5": "testsets/set5 of github.com/cszn/DPIR",
    "cbsd68": "the 68 images in github.com/samuro95/GSPnP",
    "kernels": "kernels/Levin09.mat of github.com/cszn/DPIR, as eight .npy files",
    "live1": "the 29 images of Sheikh et al.'s LIVE database, in github.com/jiaxi-jiang/FBCNN",
    "cc15": "github.com/csjunxu/MCWNNM-ICCV2017, as noisy/ and truth/",
    "fmd": "the 48 mixed test images of Zhang et al. 2019, in github.com/Danielement321/FM2S, as noisy/ and truth/",
    "levin": "github.com/FWen/deblur-pmp, as blurred/, truth/ and kernels/",
}


def published(name: str, setting: object) -> str:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (row["protocol"], row["setting"]) == (name, str(setting))]
    return "".join(f"\n    {row['method']} {row['psnr']}, from {row['source']}" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the sets, directly or in public/ and real/")
    parser.add_argument("protocols", nargs="*", help=f"NAME or NAME=SETTING, of {', '.join(PROTOCOLS)}; by default all")
    parser.add_argument("--prior", type=Path, help="a run directory of mode=train")
    parser.add_argument("--schedule")
    arguments = parser.parse_args()
    method = {"prior": acdc_exp.load_prior("compact", arguments.prior, DEVICE), "schedule": arguments.schedule}
    warnings.simplefilter("ignore", UserWarning)  # a doubted result is scored like any other
    for wish in arguments.protocols or PROTOCOLS:
        name, _, wanted = wish.partition("=")
        if name not in PROTOCOLS:
            parser.error(f"{name} is not a protocol")
        scores, sets, settings = PROTOCOLS[name]
        places = {key: [arguments.data / part / key for part in ("public", "real", "")] for key in sets}
        folders = {key: next(filter(Path.is_dir, paths), None) for key, paths in places.items()}
        for key in (missing := [key for key in sets if folders[key] is None]):
            print(f"{name} is left out: {arguments.data / key} is missing. It is {ORIGINS[key]}")
        for setting in (one for one in settings if not missing and ("=" not in wish or str(one) == wanted)):
            mean = fmean(scores(list(folders.values()), setting, method))
            print(f"{name} {setting}: ours {mean:.2f} dB{published(name, setting)}", flush=True)
