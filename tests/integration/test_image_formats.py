"""A user's file comes back whole."""

import io
import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import scipy.ndimage
import tifffile
import torch
from helpers import PHOTO, restore, run, table
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, TiffImagePlugin
from skimage.metrics import peak_signal_noise_ratio as psnr

import acdc_exp
from acdc_exp.config.cli_quoting import quote_overrides
from acdc_exp.config.compose import compose_config
from acdc_exp.core.errors import UserError
from acdc_exp.data import datasets
from acdc_exp.data.files.image_file import apply_orientation
from acdc_exp.data.images import read_image, to_integers
from acdc_exp.pipeline.images import ImageRestorer

QUIET = ("task=denoise", "task.noise_std=0")
NOISY = (0.1 + 0.8 * PHOTO / 255 + 0.04 * np.random.default_rng(0).standard_normal(PHOTO.shape)).clip(0, 1)


def test_files_keep_their_format(tmp_path):
    (folder := tmp_path / "é, (1)=x").mkdir()
    colour, profile = (
        Image.fromarray(PHOTO[:16, :24]),
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
    )
    layered, turned = colour.copy(), Image.Exif()
    layered.putalpha(Image.linear_gradient("L").resize(colour.size))
    turned[0x0112] = 6
    layered.save(folder / "a.png", icc_profile=profile)
    colour.convert("CMYK").save(folder / "a.JPG", exif=turned)
    colour.convert("L").save(folder / "grey.bmp")
    colour.convert("L").convert("RGB").save(folder / "grey as colour.png")
    colour.convert("P").save(folder / "palette.gif")
    Image.fromarray(PHOTO[:16, :24, 0].astype("uint16") * 250).save(folder / "deep.tif")
    (folder / "Thumbs.db").write_text("stray")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    results = {file.name: Image.open(file) for file in (restore(folder, folder, "task=denoise") / "restored").iterdir()}
    assert {name: (image.mode, image.size[0]) for name, image in results.items()} == {
        "a.png.png": ("RGBA", 24),
        "a.JPG.png": ("RGB", 16),
        "grey.png": ("L", 24),
        "grey as colour.png": ("RGB", 24),
        "palette.png": ("RGB", 24),
        "deep.tif": ("I;16", 24),
    }
    assert results["a.png.png"].info["icc_profile"] == profile
    np.testing.assert_array_equal(results["a.png.png"].getchannel("A"), layered.getchannel("A"))
    assert np.ptp(np.array(results["grey as colour.png"]), axis=2).max() == 0
    assert all(file.read_bytes() == content for file, content in before.items())
    with pytest.raises(UserError, match="where results are written"):
        restore(folder / "restored", folder, "task=denoise")


def test_bad_inputs_are_refused_before_any_work(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "good.png")
    content = (tmp_path / "good.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(content[:3000])
    for side in (10_000, 100_000):
        header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        (tmp_path / f"{side}.png").write_bytes(
            content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
        )
    tifffile.imwrite(tmp_path / "cut.tif", PHOTO)
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:9000])
    np.save(tmp_path / "nan.npy", np.full((6, 6), np.nan))
    for name, task, cause in [
        ("cut.png", "denoise", r"cut\.png.*truncated"),
        ("10000.png", "denoise", "over the limit"),
        ("100000.png", "denoise", "over the limit"),
        ("nan.npy", "phase_retrieval", r"nan\.npy.* holds NaN"),
        ("absent.png", "denoise", "does not exist"),
        ("good.png", "saturated_blur", r"needs task\.kernel"),
        ("good.png", "inpaint_box", r"set task\.mask"),
        ("cut.tif", "denoise", r"cannot read cut\.tif"),
    ]:
        with pytest.raises(UserError, match=cause):
            restore(tmp_path / name, tmp_path / "out", f"task={task}")
        assert not (tmp_path / "out").exists()


def result_of(path, *overrides):
    out = restore(path, path.parent / f"out {path.name} {len(overrides)}", *overrides)
    return next(file for file in sorted((out / "restored").iterdir()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_sample_format_round_trips(shared, tmp_path):
    from torchvision.io import decode_png, read_file

    for file in sorted((shared / "formats").rglob("*.*")):
        out = restore(file, tmp_path / file.name, *QUIET, "baseline=first_guess", "task.defects=false")
        (result,) = (out / "restored").iterdir()
        if file.suffix == ".tiff":
            np.testing.assert_allclose(tifffile.imread(result), tifffile.imread(file), atol=1e-6, err_msg=file.name)
        elif file.suffix == ".png" and file.name != "tbrn2c08.png":  # torchvision overlooks its transparent colour
            mode = "RGBA" if Image.open(file).has_transparency_data else "RGB"
            before, after = (decode_png(read_file(str(path)), mode).numpy() for path in (file, result))
            visible = before[3:].all(0)
            np.testing.assert_array_equal(after * visible, before * visible, file.name)
        else:
            before, after = (
                np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGBA")) for path in (file, result)
            )
            np.testing.assert_array_equal(after * (after[..., 3:] > 0), before * (before[..., 3:] > 0), file.name)


def test_sample_files_are_read_upright_and_in_their_colours(shared):
    def read(name):
        return to_integers(read_image(shared / "formats" / name)).astype(float)

    for file in (shared / "formats").glob("*.png"):
        assert read(file.name).shape[2] == (1 if file.name[4] in "04" else 3), file.name
    for turn in (3, 5, 6, 8):  # they differ by the digit printed on them
        assert np.abs(read(f"Landscape_{turn}.jpg") - read("Landscape_1.jpg")).mean() < 5
    assert np.abs(read("pil_sample_cmyk.jpg") - read("pil_sample_rgb.jpg")).mean() < 30


def random_values(rng, shape):
    dtype = rng.choice(["uint8", "uint16", "int16", "int32", "uint32", "float16", "float32", "float64"])
    ends = {"uint8": [(0, 255)], "uint16": [(0, 1023), (90, 3000), (0, 65535), (30000, 30400)], "uint32": [(5, 3e9)]}
    ends |= {"int16": [(-1024, 2000)], "int32": [(-2e6, 1e5)], "float16": [(0, 1), (-3, 40)]}
    choices = ends.get(dtype, [(0, 1), (-1, 1), (0, 255), (-50, 650), (0, 1.4), (2e-9, 3e-9), (1e4, 1.1e4)])
    low, high = choices[rng.integers(len(choices))]
    smooth = scipy.ndimage.gaussian_filter(rng.random(shape), [2 * (side > 8) for side in shape])
    return (low + (high - low) * (smooth - smooth.min()) / np.ptp(smooth)).astype(dtype)


@pytest.mark.parametrize("seed", range(40))
def test_random_format_round_trips(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size, pages = tuple(rng.integers(17, 30, 2)), ((), (), (2,), (2, 5))[rng.integers(4)]
    kind = ("grey", "inverted", "colour", "planar", "bands")[rng.integers(5)]
    shape = {"colour": (*size, 3), "planar": (3, *size), "bands": (*size, 5)}.get(kind, size)
    values = random_values(rng, (*pages, *shape))
    if seed % 3 == 0:
        np.save(path := tmp_path / "a.npy", np.asfortranarray(values) if seed % 2 else values)
        after = np.load(result_of(path, *QUIET))
    else:
        photometric = {"inverted": "miniswhite", "colour": "rgb", "planar": "rgb"}.get(kind, "minisblack")
        planes = {"planar": "separate", "bands": "contig"}.get(kind)
        options = {
            "byteorder": rng.choice(["<", ">"]),
            "compression": (None, "zlib", "lzw")[rng.integers(3)],
            "bigtiff": seed % 5 == 0,
        }
        tifffile.imwrite(path := tmp_path / "a.tif", values, photometric=photometric, planarconfig=planes, **options)
        with tifffile.TiffFile(path) as old, tifffile.TiffFile(result_of(path, *QUIET)) as new:
            assert (new.series[0].axes, new.pages[0].photometric) == (old.series[0].axes, old.pages[0].photometric)
            after = new.asarray()
    assert (after.dtype, after.shape) == (values.dtype, values.shape)
    assert np.abs(after.astype(float) - values).max() <= 0.004 * np.ptp(values.astype(float))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("uint16", 0, 1023), ("uint16", 0, 16383), ("uint16", 20000, 21000), ("int16", -900, 300), ("float32", 0, 3e-4)],
)
def test_any_range_scores_as_eight_bits_do(dtype, low, high):
    def score(dtype, low, high):
        values = low + (high - low) * NOISY
        values = (values if dtype == "float32" else values.round()).astype(dtype)
        values[5, 5] = 65535 if dtype == "uint16" else values[5, 5]  # a hot pixel
        result = acdc_exp.restore_image(values, "denoise")
        assert dtype != "uint16" or result[5, 5].max() < high
        return psnr(0.1 + 0.8 * PHOTO[10:] / 255, (result[10:].astype(float) - low) / (high - low), data_range=1)

    assert score(dtype, low, high) > score("uint8", 0, 255) - 0.2 > 32


def test_floats_are_not_clipped():
    stars = 0.05 * np.random.default_rng(0).standard_normal((64, 64)) + 0.3
    stars[20:23, 20:23], stars[50, 9] = 6, 40
    result = acdc_exp.restore_image(stars, "denoise")
    assert (
        result[21, 21] == pytest.approx(6, abs=0.3)
        and result[50, 9] == pytest.approx(0.3, abs=0.1)
        and result[30:45].std() < 0.025
    )


@pytest.mark.parametrize("suffix", ["png", "ppm", "jp2"])
def test_16_bit_colour_keeps_its_depth(tmp_path, suffix):
    deep = (65535 * scipy.ndimage.gaussian_filter(NOISY, (2, 2, 0))).astype("uint16")[:24, :20].copy()
    encoders = {
        "png": imagecodecs.png_encode,
        "jp2": imagecodecs.jpeg2k_encode,
        "ppm": lambda a: b"P6\n# x\n20 24\n65535\n" + a.astype(">u2").tobytes(),
    }
    (path := tmp_path / f"a.{suffix}").write_bytes(encoders[suffix](deep))
    np.testing.assert_array_equal(
        imagecodecs.png_decode(result_of(path, *QUIET, "baseline=first_guess").read_bytes()), deep
    )


def test_true_12_bit_tiff(tmp_path):
    values = (1000 * NOISY[:20, :30, 0]).astype("uint16")
    tifffile.imwrite(tmp_path / "a.tif", values, bitspersample=12)
    assert read_image(tmp_path / "a.tif").pixels.max() == pytest.approx(values.max() / 4095 * 2 - 1)
    assert np.abs(tifffile.imread(result_of(tmp_path / "a.tif", *QUIET)) - values.astype(int)).max() <= 4


@pytest.mark.parametrize("kind", ["imagej", "ome", "truncated"])
def test_a_hyperstack_keeps_its_axes_scale_and_pixel_size(tmp_path, kind):
    fading = (
        np.array([1, 0.6, 0.3, 0.2])[:, None, None, None] * np.array([3000, 200])[:, None, None] * NOISY[:20, :24, 0]
    )
    metadata = {"axes": "TCYX"} | (
        {"PhysicalSizeX": 0.5, "Channel": {"Name": ["DAPI", "μ"]}}
        if kind == "ome"
        else {"unit": "um", "finterval": 2.5, "Info": "μ"}
    )
    options = {"ome": True} if kind == "ome" else {"imagej": True, "truncate": kind == "truncated"}
    tifffile.imwrite(tmp_path / "a.tif", fading.astype("uint16"), resolution=(2, 2), metadata=metadata, **options)
    with tifffile.TiffFile(result_of(tmp_path / "a.tif", "task=sr", "task.factor=2")) as file:
        assert (file.series[0].axes, file.series[0].shape, file.pages[0].resolution) == ("TCYX", (4, 2, 40, 48), (4, 4))
        np.testing.assert_allclose(file.asarray().mean((2, 3)), fading.mean((2, 3)), rtol=0.01, atol=1)
        if kind == "ome":
            pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
            assert (pixels["PhysicalSizeX"], pixels["Channel"][1]["Name"]) == (0.25, "μ")
        else:
            assert metadata.items() - {("axes", "TCYX")} <= file.imagej_metadata.items()


def test_pages_of_different_sizes_and_tiff_tags(tmp_path):
    exif = TiffImagePlugin.ImageFileDirectory_v2()
    exif.update(
        {271: "Scanner", 274: 6, 306: "2024:01:15 10:00:00", 270: "page one", 34665: {36867: "2020:02:02 02:02:02"}}
    )
    first, second = Image.fromarray(PHOTO[:16, :24]), Image.fromarray(PHOTO[:10, :12, 0])
    first.save(tmp_path / "a.tif", tiffinfo=exif, dpi=(300, 150))
    with Image.open(result_of(tmp_path / "a.tif", "task=sr", "task.factor=2")) as result:
        tags = result.getexif()
        assert (result.size, result.info["dpi"], tags[271], tags[270], tags.get(274)) == (
            (32, 48),
            (300, 600),
            "Scanner",
            "page one",
            None,
        )
        assert tags.get_ifd(34665)[36867].startswith("2020") and tags[306].startswith("2024")
    first.save(tmp_path / "b.tif", save_all=True, append_images=[second, first])
    with tifffile.TiffFile(result_of(tmp_path / "b.tif", *QUIET)) as file:
        assert [page.shape for page in file.pages] == [(16, 24, 3), (10, 12), (16, 24, 3)]


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_an_animation_keeps_its_frames_and_timing(tmp_path, suffix):
    frames = [Image.fromarray(PHOTO[10 * k : 10 * k + 16, :20]) for k in range(3)]
    frames[0].save(
        tmp_path / f"a.{suffix}",
        save_all=True,
        append_images=frames[1:],
        duration=[40, 100, 250],
        loop=3,
        lossless=True,
    )
    found = []
    for path in (tmp_path / f"a.{suffix}", result_of(tmp_path / f"a.{suffix}", *QUIET)):
        with Image.open(path) as image:
            found.append(
                [
                    (np.array(frame.convert("RGB"), int), frame.info["duration"])
                    for frame in ImageSequence.Iterator(image)
                ]
            )
            assert image.info["loop"] == 3
    assert all(np.abs(a - b).max() <= 1 and s == t for (a, s), (b, t) in zip(*found, strict=True))


def test_a_killed_stack_resumes_with_one_noise_level(tmp_path, monkeypatch):
    stack = (255 * np.stack([NOISY[k : k + 48, :48, 0] for k in range(6)])).astype("uint8")
    tifffile.imwrite(tmp_path / "a.tif", stack)
    solved, page = [], ImageRestorer.restore_page

    def raise_interrupt(restorer, index, progress):
        if index == 4 and len(solved) == 4 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            raise KeyboardInterrupt
        solved.append(page(restorer, index, progress))
        return solved[-1]

    monkeypatch.setattr(ImageRestorer, "restore_page", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        restore(tmp_path / "a.tif", tmp_path / "out", "task=denoise")
    restore(tmp_path / "a.tif", tmp_path / "out", "task=denoise")
    assert len(solved) == 6 and len({each.results[0].noise_std for each in solved}) == 1
    assert not list((tmp_path / "out").rglob("*.npz")) and table(tmp_path / "out" / "metrics.csv")[0]["pages"] == "6"
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "out/restored/a.tif"), acdc_exp.restore_image(stack, "denoise")
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations_agree_with_pillows(orientation):
    image = Image.fromarray(PHOTO[:3, :5])
    image.getexif()[ExifTags.Base.Orientation] = orientation
    np.testing.assert_array_equal(apply_orientation(PHOTO[:3, :5], orientation), ImageOps.exif_transpose(image))


def test_exif_survives_a_mistyped_tag_and_loses_its_thumbnail(tmp_path):
    def entry(tag, kind, count, value):
        return struct.pack("<HHI", tag, kind, count) + value.ljust(4, b"\0")

    main = [entry(271, 2, 4, b"Cam"), entry(274, 3, 1, b"\6"), entry(282, 2, 3, b"72"), entry(296, 2, 2, b"x")]
    thumbnail = [entry(513, 4, 1, b"\x5c"), entry(514, 4, 1, b"\x09")]
    exif = (
        b"Exif\0\0II*\0\x08\0\0\0\4\0"
        + b"".join(main)
        + b"\x3e\0\0\0\2\0"
        + b"".join(thumbnail)
        + bytes(4)
        + b"THUMBNAIL"
    )
    Image.fromarray(PHOTO[:16, :24]).save(tmp_path / "a.jpg", exif=exif, dpi=(300, 300))
    with Image.open(path := result_of(tmp_path / "a.jpg", "task=sr", "task.factor=2")) as result:
        assert (result.size, round(result.info["dpi"][0]), result.getexif()[271], 274 in result.getexif()) == (
            (32, 48),
            600,
            "Cam",
            False,
        )
    assert b"THUMBNAIL" not in path.read_bytes()


def test_a_jpeg_without_table_0(tmp_path):
    Image.fromarray(PHOTO[:16, :16, 0]).save(file := io.BytesIO(), "JPEG")
    content = bytearray(file.getvalue())
    content[content.index(b"\xff\xdb") + 4] = content[content.index(b"\xff\xc0") + 12] = 1
    (tmp_path / "a.jpg").write_bytes(content)
    assert result_of(tmp_path / "a.jpg", "task=denoise").is_file()


def test_hidden_colours_leave_no_fringe():
    visible = np.hypot(*np.indices((40, 40)) - 20) < 13
    cutouts = [
        np.dstack([np.where(visible[..., None], PHOTO[:40, 40:80], hidden), 255 * visible]).astype("uint8")
        for hidden in (0, 255)
    ]
    first, second = (acdc_exp.restore_image(cutout, "sr", factor=2) for cutout in cutouts)
    np.testing.assert_array_equal(first, second)
    assert first[0, 0, 3] == 0 and first[40, 40, 3] == 255


def test_transparent_pixels_are_the_hole_and_the_rest_is_untouched(tmp_path):
    noisy, hole = (255 * NOISY).astype("uint8"), np.zeros((96, 120), bool)
    hole[40:44] = True
    Image.fromarray(np.dstack([noisy * ~hole[..., None], 255 * ~hole]).astype("uint8")).save(tmp_path / "a.png")
    after = np.array(Image.open(path := result_of(tmp_path / "a.png", "task=inpaint_box")))
    assert (
        (after[..., 3] == 255).all()
        and np.array_equal(after[~hole, :3], noisy[~hole])
        and psnr(noisy[hole], after[hole, :3]) > 20
    )
    assert float(table(path.parent.parent / "metrics.csv")[0]["missing"]) == pytest.approx(4 / 96, abs=1e-5)
    assert (acdc_exp.restore_image(noisy, "inpaint_box", mask=hole, noise_255=10)[~hole] != noisy[~hole]).mean() > 0.5


def test_directory_reports_unreadable_files(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (folder := tmp_path / "in").mkdir()
    for name, kind in (("a.avif", "AVIF"), ("b.jp2", "JPEG2000"), ("c.jfif", "JPEG"), ("d.pnm", "PPM")):
        Image.fromarray(PHOTO[:16, :16]).save(folder / name, kind)
    for name in ("e.HEIC", "f.CR2", "g.txt"):
        (folder / name).write_bytes(b"II*\0" if "CR2" in name else b"other")
    with pytest.raises(UserError, match=r"`heic` extra.*2 of 6 images failed"):
        restore(folder, tmp_path / "out", "task=denoise")
    assert [row["status"] for row in table(tmp_path / "out/metrics.csv")] == 4 * ["ok"] + 2 * ["unreadable"]
    said = capsys.readouterr().err
    assert "f.CR2 is a camera's raw file; develop" in said and "passed over 1 " in said and "g.txt" in said


def test_datasets_read_stacks_and_depths_alike(tmp_path):
    fading = (np.array([1000, 500, 100])[:, None, None] * NOISY[:24, :24, 0]).astype("uint16")
    tifffile.imwrite(tmp_path / "a.tif", fading, photometric="minisblack")
    sources = datasets.folder(tmp_path)
    assert [source.name for source in sources] == ["a_1.tif", "a_2.tif", "a_3.tif"]
    np.testing.assert_allclose(torch.cat([source.read().pixels for source in sources]), fading / 511.5 - 1, atol=1e-6)
    assert len(table(run(tmp_path, tmp_path / "out", "task=denoise") / "metrics.csv")) == 3


@pytest.mark.parametrize("text", ["1.10", "2024_01_15", "1e3", "007", "true", "${x}", "é (1), [b]=it's", "a\\b\\", "~"])
def test_paths_and_labels_are_text_as_typed(text):
    config = compose_config(quote_overrides([f"input={text}", f"label={text}", f"dataset.path={text}"]))
    assert config["input"] == config["label"] == config["dataset"]["path"] == text


def test_hydras_own_forms_still_work(monkeypatch):
    monkeypatch.setenv("PLACE", "there")
    config = compose_config(
        quote_overrides(["out=runs/${task.name}", "input=${oc.env:PLACE}", "label='a,b'", "prior.path=null"])
    )
    assert (config["out"], config["input"], config["label"], config["prior"]["path"]) == (
        "runs/gaussian_blur",
        "there",
        "a,b",
        None,
    )
    assert quote_overrides(["-m", "out=1.10,2"])[1] == 'out="1.10","2"'


def test_cli_handles_a_legacy_encoding_and_a_numeric_directory(tmp_path):
    (tmp_path / "1.10").mkdir()
    Image.fromarray(PHOTO[:8, :8]).save(tmp_path / "1.10" / "σ 5 μm.png")
    words = [
        sys.executable,
        "-m",
        "acdc_exp",
        "mode=restore",
        "task=denoise",
        "input=1.10",
        "out=007",
        "wandb.mode=disabled",
    ]
    result = subprocess.run(words, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert result.returncode == 0 and (tmp_path / "007" / "restored" / "σ 5 μm.png").is_file(), result.stderr


def test_pages_written_one_by_one_are_one_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for gain in (1, 5, 25):
            writer.write((gain * NOISY[:20, :20, 0]).astype("float32"))
    assert acdc_exp.restore_image(tmp_path / "a.tif", "denoise").shape == (3, 20, 20)
    assert tifffile.imread(result_of(tmp_path / "a.tif", *QUIET)).shape == (3, 20, 20)
