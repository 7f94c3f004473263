import h5py
import numpy as np
import pytest
import skimage.data
import skimage.io
import skimage.metrics
import skimage.restoration
import skimage.transform
import torch
from helpers import restore, run, table
from scan_helpers import (
    HEAD,
    LINES,
    MAPS,
    centred_fft,
    make_kspace,
    make_texture,
    relative_error,
    write_bart,
    write_hdf5,
)

import acdc_exp
from acdc_exp import restore_image
from acdc_exp.core.errors import UserError
from acdc_exp.data.scans import root_sum_of_squares
from acdc_exp.operators.mri import simulate_coil_maps


def test_mri_estimates_mask_noise_and_maps():
    image, result = restore_image(make_kspace(), "mri", details=True)
    assert (
        relative_error(abs(image), abs(HEAD))
        < 0.05
        < relative_error(abs(restore_image(make_kspace(), "mri", baseline="first_guess")), abs(HEAD))
    )
    assert result.found["scan_noise"] == pytest.approx(1e-6, rel=0.25) and result.found["sampled"] == LINES.mean()


def test_mri_with_provided_maps_returns_complex_image_in_input_units():
    no_centre = make_kspace(np.arange(64) % 2 == 0)
    with pytest.raises(UserError, match=r"no fully sampled centre.*task\.maps"):
        restore_image(no_centre, "mri")
    assert relative_error(restore_image(no_centre, "mri", maps=MAPS), HEAD) < 0.06
    assert (
        relative_error(restore_image(centred_fft(HEAD) * LINES, "mri"), HEAD) < relative_error(np.zeros(1), HEAD) / 3
    )  # one coil


def test_mri_file_formats_agree(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    np.save(scans / "a.npy", make_kspace())
    write_bart(scans / "b.cfl", make_kspace().transpose(1, 2, 0)[None])
    with h5py.File(scans / "c.h5", "w") as file:
        file["kspace"] = np.stack([make_kspace(), 2 * make_kspace()])
    output_directory = restore(scans, tmp_path / "out", "task=mri", "baseline=cg")
    a, b, c = (np.load(output_directory / "restored" / f"{stem}.npy") for stem in "abc")
    assert a.dtype == "complex64" and np.array_equal(a, b) and relative_error(c, np.stack([a, 2 * a])) < 1e-3
    assert (output_directory / "restored" / "c.png").is_file()


def test_restore_accepts_complex_function_as_operator():
    mask, truth = torch.from_numpy(LINES), torch.from_numpy(HEAD / 4e-4).to(torch.complex64)[None, None]

    def measure(x):
        return mask * torch.fft.fftshift(torch.fft.fft2(x, norm="ortho"), -1)

    image = acdc_exp.restore(measure(truth), measure, 0.005)
    assert image.is_complex() and relative_error(image, truth) < 0.2 < 3 * relative_error(
        acdc_exp.restore(measure(truth), measure, 0.005, baseline="cg"), truth
    )


FULL_SAMPLING = "task.acceleration=1", "prior=mixture", "prior.weights=[1]", "prior.means=[0]", "prior.scale=0.7"


# Zero-filling scores 25.4 dB and a black image 12.8. Within this CPU time, dcdp, reddiff and dps do not converge;
# daps and pmc converge with a Gaussian prior and full sampling.
@pytest.mark.parametrize(
    ("baseline", "budget", "min_psnr"),
    [
        ("acdc", 1, 39),
        ("tv", 1, 34.5),
        ("cg", 1, 27),
        ("dpir", 0.005, 28),
        ("diffpir", 0.2, 28),
        ("pgd", 0.3, 27.5),
        ("daps", 0.02, 39),
        ("pmc", 0.04, 39),
        ("dcdp", 0.02, 21),
        ("reddiff", 0.08, 23.5),
        ("dps", 0.06, 13.2),
    ],
)
def test_baseline_reaches_psnr_on_fully_sampled_kspace(tmp_path, baseline, budget, min_psnr):
    np.save(tmp_path / "a.npy", make_kspace(1))
    overrides = [
        "dataset=kspace",
        "task.centre=16",
        "task.pattern=variable",
        f"baseline={baseline}",
        f"budget={budget}",
    ]
    overrides += FULL_SAMPLING * (baseline in ("daps", "pmc"))
    (row,) = table(run(tmp_path / "a.npy", tmp_path / "out", *overrides) / "metrics.csv")
    assert row["status"] == "ok" and float(row["psnr"]) > min_psnr


def test_mri_prewhitens_a_noisy_coil():
    coil_images = simulate_coil_maps(6, 64, 64).numpy() * HEAD
    samples = make_kspace(LINES, coil_images, np.diag([1, 1, 25, 1, 1, 1]))
    assert relative_error(abs(restore_image(samples, "mri")), abs(HEAD)) < 0.03


def test_mri_unfolds_small_field_of_view_with_two_sets():
    coil_images = simulate_coil_maps(8, 72, 72).numpy() * 3e-4 * make_texture(72)
    folded = np.pad(coil_images, ((0, 0), (0, 0), (24, 24))).reshape(8, 72, 3, 40).sum(2)  # to a width of 40
    samples = make_kspace((np.arange(40) % 3 == 0) | (abs(np.arange(40) - 19.5) < 8), folded)
    image, result = restore_image(samples, "mri", details=True)
    assert result.found["map_sets"] == 2 and relative_error(abs(image), np.linalg.norm(folded, axis=0)) < 0.02


def test_mri_reads_bart_dimension_four_as_map_sets(tmp_path):
    sets = np.stack([MAPS, np.roll(MAPS, 1, 0) * (np.arange(64) < 3)], -1).transpose(1, 2, 0, 3)[None]
    maps = write_bart(tmp_path / "maps.cfl", sets)
    images, results = restore_image(np.stack([make_kspace()] * 2), "mri", maps=maps, baseline="tv", details=True)
    assert results[1].found["map_sets"] == 2 and relative_error(images, np.stack([HEAD] * 2)) < 0.06


def test_fastmri_file_is_cropped_and_scored_with_volume_range(tmp_path):
    header = (
        b'<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding><reconSpace>'
        b"<matrixSize><x>48</x><y>41</y><z>1</z></matrixSize></reconSpace></encoding></ismrmrdHeader>"
    )
    volume = np.stack([make_kspace(1), make_kspace(1) / 2])
    file = write_hdf5(tmp_path / "a.h5", {"kspace": volume, "ismrmrd_header": header})
    truth = np.stack([root_sum_of_squares(samples)[8:56, 11:52] for samples in volume])
    assert relative_error(abs(restore_image(file, "mri", baseline="first_guess")), truth) < 0.03

    output_directory = run(file, tmp_path / "out", "dataset=kspace", "task.centre=16", "baseline=first_guess")
    row = table(output_directory / "metrics.csv")[1]
    image = skimage.io.imread(output_directory / "restored" / "a_002.png")[3:44] / 65535 * truth.max()
    pair, data_range = (truth[1, 3:44].astype(float), image), {"data_range": float(truth.max())}
    assert float(row["fastmri_psnr"]) == pytest.approx(
        skimage.metrics.peak_signal_noise_ratio(*pair, **data_range), abs=0.01
    )
    assert float(row["fastmri_ssim"]) == pytest.approx(
        skimage.metrics.structural_similarity(*pair, **data_range), abs=1e-3
    )
    assert (
        float(row["fastmri_nmse"]) == pytest.approx(relative_error(*pair[::-1]) ** 2, rel=0.01)
        and float(row["psnr"]) > 28
    )
