import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import ROOT, manifest, photographs, run, table, write_photographs
from PIL import Image
from prior_helpers import save_pipeline

from acdc_exp.core.errors import UserError
from acdc_exp.priors.checkpoint import load_trained
from acdc_exp.training import batches, losses, patches

TINY = ("mode=train", "network.widths=[16,16]", "network.blocks=[1,1]", "train.batch=8", "train.crop=16")


@pytest.fixture(autouse=True)
def _reduce_fixed_costs(monkeypatch):
    """The pool starts with the pixels of 32 tiles, which would be thousands of these small images."""
    monkeypatch.setattr(patches, "TILE_SIZE", 32)
    monkeypatch.setattr(batches, "VALIDATION_PROBLEM_COUNT", 1)  # one of each distribution


def test_train_learns_resumes_and_saves_a_usable_prior(photos, tmp_path):
    out = run(photos, tmp_path / "prior", *TINY, "train.steps=5")
    run(photos, out, *TINY, "train.steps=200")
    first, last = table(out / "history.csv")
    assert (first["step"], last["step"]) == ("5", "200") and float(last["psnr_0.4"]) > float(first["psnr_0.4"]) + 2
    before = (out / "state.safetensors").stat().st_mtime_ns
    run(photos, out, *TINY, "train.steps=200")
    assert (out / "state.safetensors").stat().st_mtime_ns == before
    assert manifest(run(photos, tmp_path / "used", f"prior.path={out}"))["weights"] == load_trained(out).compute_hash()


def test_train_keeps_the_last_checkpoint_after_a_non_finite_loss(photos, tmp_path, monkeypatch):
    out = run(photos, tmp_path / "prior", *TINY, "train.steps=3")
    saved = [(out / name).read_bytes() for name in ("prior.safetensors", "state.safetensors")]
    monkeypatch.setattr(losses, "compute_edm_weight", lambda sigma: torch.nan)
    with pytest.raises(UserError, match=r"not finite by step 20 .*step 3 is kept"):
        run(photos, out, *TINY, "train.steps=1000")
    assert [(out / name).read_bytes() for name in ("prior.safetensors", "state.safetensors")] == saved


def test_train_accepts_grey_16_bit_images_and_a_budget_in_minutes(photos, tmp_path):
    (grey := tmp_path / "grey").mkdir()
    for index in range(3):
        Image.fromarray(np.full((20, 30), 9000 * index, "uint16")).save(grey / f"{index}.png")
    (grey / "1.png").write_bytes(b"broken")
    out = run(grey, tmp_path / "prior", *TINY, "train.minutes=0.01")
    assert load_trained(out).channels == 1
    assert manifest(run(photos, tmp_path / "colour", f"prior.path={out}"))["state"] == "complete"


def test_train_builds_a_diffusers_unet(photos, tmp_path):
    unet = [
        "sample_size=16",
        "block_out_channels=[8,8,8,8]",
        "norm_num_groups=4",
        "attention_head_dim=8",
        "layers_per_block=1",
    ]
    out = run(
        photos,
        tmp_path / "prior",
        "mode=train",
        "network=unet",
        "train.steps=2",
        *(f"network.unet.{item}" for item in unet),
    )
    assert load_trained(out).tile == (16, 16)


def test_fine_tuning_starts_from_the_prior(photos, tmp_path):
    out = run(photos, tmp_path / "prior", "mode=train", "network=finetune", "train.steps=2", "train.batch=2")
    x = photographs()
    assert 0 < (load_trained(out)(x, 0.2) - load_trained()(x, 0.2)).abs().max() < 0.05


def test_train_rejects_resuming_on_replaced_images(photos, tmp_path):
    out = run(photos, tmp_path / "prior", *TINY, "train.steps=1")
    checkpoint, original = (out / "state.safetensors").read_bytes(), (photos / "a.png").read_bytes()
    Image.new("RGB", (24, 24)).save(photos / "a.png")
    with pytest.raises(UserError, match="trained on other images"):
        run(photos, out, *TINY, "train.steps=2")
    assert (out / "state.safetensors").read_bytes() == checkpoint
    (photos / "a.png").write_bytes(original)
    assert manifest(run(photos, out, *TINY, "train.steps=2"))["training"]["step"] == 2


def test_train_rejects_resuming_with_another_teacher(photos, tmp_path):
    teacher = run(photos, tmp_path / "teacher", *TINY, "train.steps=1")
    overrides = *TINY, "train.distil=0.5", f"train.teacher={teacher}"
    run(photos, tmp_path / "student", *overrides, "train.steps=1")
    run(photos, teacher, *TINY, "train.steps=2")
    with pytest.raises(UserError, match=r"holds another run \(weights"):
        run(photos, tmp_path / "student", *overrides, "train.steps=2")


@pytest.mark.parametrize("network_overrides", [("network=finetune",), (*TINY[1:3], "train.distil=0.5")])
def test_train_fine_tunes_or_distils_a_ddpm(photos, tmp_path, network_overrides):
    save_pipeline(tmp_path / "ddpm")
    out = run(
        photos,
        tmp_path / "prior",
        "mode=train",
        "train.steps=2",
        "prior=diffusers",
        f"prior.path={tmp_path / 'ddpm'}",
        *network_overrides,
    )
    assert load_trained(out).architecture["kind"] == ("ddpm" if len(network_overrides) == 1 else "compact")


def test_load_trained_names_the_cause_of_an_invalid_checkpoint(tmp_path):
    file = tmp_path / "prior.safetensors"
    for details, message in [
        (None, "not made by mode=train"),
        ({"format": 99}, "upgrade"),
        ({"format": 1}, "no known network"),
    ]:
        safetensors.torch.save_file({"w": torch.zeros(1)}, file, details and {"acdc_exp": json.dumps(details)})
        with pytest.raises(UserError, match=message):
            load_trained(tmp_path)


def test_train_rejects_a_single_image(tmp_path):
    with pytest.raises(UserError, match="hold out"):
        run(write_photographs(tmp_path / "one", ["a.png"]), tmp_path / "out", *TINY)


def test_train_with_workers_is_reproducible_for_every_objective(photos, tmp_path):
    overrides = "train=shipped", "train.steps=12", "train.workers=2", "train.batch=12"
    one, other = (load_trained(run(photos, tmp_path / name, *TINY, *overrides)) for name in "ab")
    assert one.compute_hash() == other.compute_hash()
    assert one.network.embed_bands.weight.any() and one.network.conv_out.weight.any()
    assert one.conditions == {"real_noise", "solver_features", "jpeg"}


def test_train_learns_only_a_schedule_for_a_frozen_prior(photos, tmp_path):
    out = run(photos, tmp_path / "learned", "mode=train", "network=frozen", "train.steps=4", "train.batch=4")
    assert not (out / "prior.safetensors").exists()
    own, learned = (
        table(run(photos, tmp_path / name, *overrides) / "metrics.csv")[0]["psnr"]
        for name, overrides in (("own", []), ("used", [f"schedule.path={out}"]))
    )
    assert 0 < abs(float(own) - float(learned)) < 1
    with pytest.raises(UserError, match="holds no schedule"):
        run(photos, tmp_path / "wrong", f"schedule.path={photos / 'none'}")


def test_unrolled_training_updates_the_prior_and_its_schedule(photos, tmp_path):
    overrides = "mode=train", "train=shipped", "network=finetune", "train.steps=3", "train.batch=6"
    out = run(photos, tmp_path / "prior", *overrides)
    before, after = load_trained(), load_trained(out)
    assert not torch.equal(before.schedule_network.output.weight, after.schedule_network.output.weight)
    assert before.compute_hash() != after.compute_hash() and manifest(out)["training"]["psnr_solved"] > 15


@pytest.mark.parametrize("release", ["released", "released_0_2"])
def test_train_rejects_resuming_an_old_release_and_fine_tunes_its_weights(photos, tmp_path, release):
    old = shutil.copytree(ROOT / "tests" / release / "trained", tmp_path / "old")
    weights = (old / "prior.safetensors").read_bytes()
    with pytest.raises(UserError, match=r"^.*holds another run.*add network=finetune .*$") as caught:
        run(photos, old, *TINY, "train.steps=1")
    overrides = str(caught.value).rpartition(" add ")[2].removesuffix(")").split()
    new = run(photos, tmp_path / "new", "mode=train", "train.steps=1", "train.batch=4", *overrides)
    assert (old / "prior.safetensors").read_bytes() == weights
    torch.testing.assert_close(*(load_trained(path)(photographs(), 0.3) for path in (old, new)), atol=0.01, rtol=0)
