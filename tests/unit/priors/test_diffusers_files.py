"""Finding the files of a diffusers model, in a directory and on a mocked hub."""

import json

import huggingface_hub
import pytest
import torch
from huggingface_hub import errors
from prior_helpers import TINY_UNET, save_pipeline

from acdc_exp.core.errors import UserError
from acdc_exp.priors.diffusion import load_diffusers


class MissingFileError(errors.RemoteEntryNotFoundError):
    def __init__(self):  # the base class needs an HTTP response
        pass


def save_model(directory, **options):
    import diffusers

    pipeline = diffusers.DDPMPipeline(diffusers.UNet2DModel(**TINY_UNET), diffusers.DDPMScheduler())
    pipeline.save_pretrained(directory, **options)
    return pipeline.unet.state_dict()


@pytest.fixture
def hub_directory(tmp_path, monkeypatch):
    def download(repo, filename, local_files_only):
        if not (tmp_path / "hub" / filename).is_file():
            raise MissingFileError
        return tmp_path / "hub" / filename

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return tmp_path / "hub"


@pytest.mark.parametrize(
    "options",
    [
        {"variant": "fp16"},
        {"max_shard_size": "20KB"},
        {"variant": "fp16", "max_shard_size": "20KB"},
        {"variant": "bf16", "max_shard_size": "20KB", "safe_serialization": False},
    ],
)
def test_load_diffusers_reads_variants_and_shards(hub_directory, options):
    expected = save_model(hub_directory, **options)
    for source in (str(hub_directory), "someone/tiny"):
        torch.testing.assert_close(load_diffusers(source).network.state_dict(), expected, rtol=0, atol=0)


def test_load_diffusers_prefers_full_precision_to_a_variant(tmp_path):
    expected = save_model(tmp_path, max_shard_size="20KB")
    save_model(tmp_path, variant="fp16")
    torch.testing.assert_close(load_diffusers(str(tmp_path)).network.state_dict(), expected, rtol=0, atol=0)


def test_load_diffusers_names_a_missing_shard_and_an_invalid_index(tmp_path):
    save_model(tmp_path, max_shard_size="20KB")
    (shard,) = tmp_path.glob("unet/*-00002-of-*")
    shard.unlink()
    with pytest.raises(UserError, match=f"has no unet/{shard.name}"):
        load_diffusers(str(tmp_path))
    next(tmp_path.glob("unet/*.index.json")).write_text(json.dumps({"weight_map": {"a": "../other.bin"}}))
    with pytest.raises(UserError, match="has no weight_map"):
        load_diffusers(str(tmp_path))


def test_failed_download_names_every_attempted_file(hub_directory):
    with pytest.raises(
        UserError,
        match=r"download config\.json or unet/config\.json or \S+ from someone/tiny; it has no",
    ):
        load_diffusers("someone/tiny")


@pytest.mark.parametrize(
    ("failure", "cause"),
    [(OSError("No space left"), "No space left"), (errors.LocalEntryNotFoundError("timeout"), "cannot be reached")],
)
def test_failed_download_reports_its_cause_instead_of_a_missing_alternative(monkeypatch, failure, cause):
    def download(repo, filename, local_files_only):
        raise failure if filename == "config.json" else MissingFileError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(UserError, match=rf"download config\.json .*{cause}"):
        load_diffusers("someone/tiny")


def test_load_diffusers_uses_the_cache_offline_and_explains_a_missing_model(tmp_path, monkeypatch):
    save_pipeline(tmp_path / "hub" / "models--someone--tiny" / "snapshots" / (commit := "0" * 40))
    (tmp_path / "hub" / "models--someone--tiny" / "refs").mkdir()
    (tmp_path / "hub" / "models--someone--tiny" / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    requested, download = [], huggingface_hub.hf_hub_download

    def download_offline(repo, name, local_files_only):
        requested.extend([name] * (not local_files_only))
        return download(repo, name, local_files_only=True)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_offline)
    assert load_diffusers("someone/tiny").tile == (8, 8) and not requested
    for source, hint in (("someone/other", "go online once"), ("no/such/folder", "neither a directory nor a hub id")):
        with pytest.raises(UserError, match=hint):
            load_diffusers(source)
