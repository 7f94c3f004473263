import h5py
import numpy as np
import pytest
import skimage.data
import skimage.io
import skimage.metrics
import skimage.restoration
import skimage.transform
import tifffile
from helpers import restore, run, table
from PIL import Image
from scan_helpers import (
    PHANTOM,
    make_disc,
    make_phantom,
    make_sinogram,
    make_texture,
    relative_error,
    write_hdf5,
)

from acdc_exp import restore_image
from acdc_exp.config.compose import make_text_override
from acdc_exp.core.errors import UserError
from acdc_exp.data.projections import open_projections
from acdc_exp.tasks.ct import ComputedTomography

TEXTURE = make_texture(57)
SINOGRAM = make_sinogram(TEXTURE)


def test_ct_eval_beats_fbp_and_saves_restorable_sinogram(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray((make_phantom(64) * 65535).astype(np.uint16)).save(photos / "a.png")
    fbp, admm = (
        run(photos, tmp_path / name, "task=ct", "task.noise_std=0.1", f"baseline={name}") for name in ("fbp", "acdc")
    )
    assert float(table(admm / "metrics.csv")[0]["psnr"]) > float(table(fbp / "metrics.csv")[0]["psnr"]) + 3
    sinogram = make_text_override("input", fbp / "measured" / "a.npy")
    again = run(photos, tmp_path / "again", "mode=restore", "task=ct", "baseline=fbp", sinogram)
    coarse = np.load(again / "restored" / "a.npy")  # its pixels are as wide as the bins, which span the diagonal
    assert coarse[8:-8, 8:-8].sum() * (64 * 2**0.5 / 50) ** 2 == pytest.approx(make_phantom(64).sum(), rel=0.05)


@pytest.mark.parametrize("arc", [180, 360])
@pytest.mark.parametrize("layout", ["npy", "transposed", "tif", "shifted"])
def test_ct_infers_geometry_of_scikit_image_sinogram(tmp_path, layout, arc):
    sinogram = skimage.transform.radon(700 * PHANTOM, np.arange(90) * arc / 90)
    if layout == "tif":
        tifffile.imwrite(file := tmp_path / "a.tif", sinogram.astype("float32"))
    else:
        layouts = {"npy": sinogram, "transposed": sinogram.T, "shifted": np.pad(sinogram, ((9, 0), (0, 0)))}
        np.save(file := tmp_path / "a.npy", layouts[layout])
    image, result = restore_image(file, "ct", baseline="fbp", details=True)
    assert result.found["centre"] == pytest.approx(32 + 9 * (layout == "shifted"), abs=0.15)
    assert relative_error(image[4:-5, 4:-5] if layout == "shifted" else image, 700 * PHANTOM) < 0.25


def test_ct_beats_baselines_on_few_irregular_views(tmp_path):
    angles = np.random.default_rng(0).uniform(0, 180, 20)
    np.savetxt(tmp_path / "angles.txt", angles)
    sinogram = skimage.transform.radon(PHANTOM, angles)
    default, tv, fbp = (
        relative_error(restore_image(sinogram, "ct", angles=tmp_path / "angles.txt", baseline=name), PHANTOM)
        for name in ("acdc", "tv", "fbp")
    )
    assert default < 0.08 and default < tv / 2 < fbp / 4
    assert relative_error(
        restore_image(sinogram, "ct", angles=np.radians(angles), baseline="fbp"), PHANTOM
    ) == pytest.approx(fbp)


def test_ct_data_exchange_volume_resumes(tmp_path, monkeypatch):
    angles, flat = np.linspace(0, 179, 80), np.random.default_rng(0).uniform(2e4, 3e4, 64)
    integrals = np.stack([skimage.transform.radon(0.02 * k * PHANTOM, angles).T for k in (1, 2, 3)], 1)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["exchange/data"], file["exchange/theta"] = 100 + flat * np.exp(-integrals), angles
        file["exchange/data_white"], file["exchange/data_dark"] = (
            np.full((2, 3, 64), 100 + flat),
            np.full((2, 3, 64), 100),
        )
    indices, build_slice = [], ComputedTomography.build_slice

    def interrupt_second_slice(task, scan, index):
        indices.append(index)
        if indices == [0, 1]:
            raise KeyboardInterrupt
        return build_slice(task, scan, index)

    monkeypatch.setattr(ComputedTomography, "build_slice", interrupt_second_slice)
    with pytest.raises(KeyboardInterrupt):
        restore(tmp_path / "a.h5", tmp_path / "out", "task=ct", "task.every=2")
    volume = np.load(restore(tmp_path / "a.h5", tmp_path / "out", "task=ct", "task.every=2") / "restored" / "a.npy")
    assert indices == [0, 1, 1, 2] and relative_error(volume, 0.02 * np.multiply.outer([1, 2, 3], PHANTOM)) < 0.12


def test_ct_eval_with_scanner_geometry_saves_restorable_sinogram(tmp_path):
    np.save(tmp_path / "a.npy", 2 * PHANTOM - 1)
    output_directory = run(
        tmp_path / "a.npy",
        tmp_path / "out",
        "task=ct",
        "task.noise_std=0",
        "task.arc=180",
        "task.angles=90",
        "baseline=fbp",
    )
    assert (
        relative_error(restore_image(output_directory / "measured" / "a.npy", "ct", side=64, baseline="fbp"), PHANTOM)
        < 0.2
    )


def test_fbp_leaves_air_at_zero():
    disc = (np.hypot(*np.indices((64, 64)) - 32) < 12).astype(float)
    image = restore_image(skimage.transform.radon(disc, np.arange(180)), "ct", baseline="fbp")
    radius = np.hypot(*np.indices((64, 64)) - 32)
    assert abs(image[(radius > 20) & (radius < 31)].mean()) < 1e-3


def test_ct_binning_returns_pixel_means(monkeypatch):
    upsampled = np.zeros((195, 195))
    upsampled[50:131, 61:150], upsampled[70:92, 80:103] = 1, 0.4
    sinogram, means = (
        skimage.transform.radon(upsampled, np.arange(0, 180, 2)),
        upsampled.reshape(65, 3, 65, 3).mean((1, 3)),
    )
    actual = relative_error(restore_image(sinogram, "ct", binning=3, baseline="tv"), means)
    monkeypatch.setattr("acdc_exp.tasks.ct._convert_to_pixel_means", lambda x: x)
    assert actual < 0.04 and actual < relative_error(restore_image(sinogram, "ct", binning=3, baseline="tv"), means)


@pytest.mark.parametrize("defect", ["rings", "dead_bins", "missing_samples", "air_level", "counts"])
def test_ct_corrects_defect(defect):
    rng, sinogram, scale = np.random.default_rng(2), SINOGRAM.copy(), 1
    if defect == "rings":
        sinogram += rng.normal(0, 0.4, 57) + 4 * (np.arange(57) == 19)
    elif defect == "dead_bins":
        sinogram[:, [12, 13, 40]] = 0, 0, 200
    elif defect == "missing_samples":
        sinogram[7], sinogram[:, 20], sinogram[3, 33] = np.nan, np.nan, np.inf
    elif defect == "air_level":
        sinogram -= 6
    else:
        sinogram, scale = (9000 * np.exp(-sinogram / 40)).astype("uint16"), 40
        sinogram[5, 30] = 0
    assert relative_error(scale * restore_image(sinogram, "ct"), TEXTURE) < 0.06


def test_ct_keeps_a_tube_on_the_axis_while_removing_rings():
    tube = make_disc(57, 15) - make_disc(57, 13)
    sinogram = make_sinogram(TEXTURE + tube) + np.random.default_rng(3).normal(0, 0.4, 57)
    assert ((restore_image(sinogram, "ct") - TEXTURE) * tube).sum() / (tube**2).sum() == pytest.approx(1, abs=0.1)


def test_ct_enlarges_grid_for_truncated_views():
    image, result = restore_image(make_sinogram(make_texture(75))[:, 14:-14], "ct", details=True)
    assert image.shape == result.image.shape[2:] == (47, 47) and result.operator.shape[2] > 57
    inside = make_disc(47, 20)
    assert relative_error(inside * image, inside * make_texture(75)[14:-14, 14:-14]) < 0.12


@pytest.mark.parametrize("layout", ["npy", "tif", "flat_files", "sinogram_order", "flat_value", "no_flat"])
def test_ct_reads_projection_stack(tmp_path, layout):
    truth = np.stack([make_texture(33) * (0.02 + 0.01 * k) for k in range(3)])
    integrals = np.stack([make_sinogram(image, 40, noise=0.001) for image in truth], 1).astype("float32")
    flat, options = np.random.default_rng(0).uniform(2e4, 3e4, (1, 3, 33)), {}
    counts, theta, file = 5e3 * np.exp(-integrals), {"exchange/theta": np.arange(40) * np.pi / 40}, tmp_path / "a.h5"
    if layout == "npy":
        np.save(file := tmp_path / "a.npy", integrals)
    elif layout == "tif":
        tifffile.imwrite(file := tmp_path / "a.tif", counts.astype("uint16"), photometric="minisblack")
    elif layout == "flat_files":
        np.save(file := tmp_path / "a.npy", 900 + flat * np.exp(-integrals))
        tifffile.imwrite(
            tmp_path / "flats.tif", 900 + np.concatenate([0.9 * flat, 1.1 * flat]), photometric="minisblack"
        )
        options = {"flats": tmp_path / "flats.tif", "darks": np.full((3, 33), 900)}
    elif layout == "sinogram_order":
        datasets = {
            "exchange/data": (flat * np.exp(-integrals)).swapaxes(0, 1),
            "exchange/data_white": flat.swapaxes(0, 1),
        }
        write_hdf5(file, datasets | theta, {name: {"axes": "y:theta:x"} for name in datasets})
    else:
        datasets = {"exchange/data": counts, "exchange/data_white": 0 * flat}
        if layout == "flat_value":
            datasets["process/acquisition/flat_fields/flat_field_value"] = [5e3]
            assert open_projections(write_hdf5(file, datasets)).flat == 5e3
        write_hdf5(file, datasets | theta)
    assert relative_error(restore_image(file, "ct", baseline="fbp", **options), truth) < 0.13


def test_ct_rejects_counts_without_flat_or_air():
    with pytest.raises(UserError, match=r"set task\.flats"):
        restore_image(np.exp(-SINOGRAM[:, 8:-8] / 20), "ct", baseline="fbp")
    with pytest.raises(UserError, match=r"task\.flats has shape"):
        restore_image(np.exp(-SINOGRAM / 20), "ct", flats=np.ones(50), baseline="fbp")
