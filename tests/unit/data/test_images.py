import numpy as np
import pytest
import torch
from PIL import Image

from acdc_exp.core.errors import UserError
from acdc_exp.data.datasets import folder
from acdc_exp.data.images import ImageWithDepth, read_image, resize_and_crop, to_integers
from acdc_exp.store.records import make_unique_stems, save_image


@pytest.mark.parametrize(("dtype", "shape"), [("uint8", (16, 16)), ("uint8", (8, 32, 3)), ("uint16", (256, 256))])
def test_read_and_save_image_preserve_every_integer_value(tmp_path, dtype, shape):
    values = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    Image.fromarray(values).save(tmp_path / "in.png")
    image = read_image(tmp_path / "in.png")
    assert (image.pixels.min(), image.pixels.max()) == (-1, 1)
    save_image(tmp_path / "out.png", image)
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), values)


def test_to_integers_rounds_and_clips_without_stretching():
    values = torch.tensor([[[100.4, 100.6, 140.0]]])
    assert to_integers(ImageWithDepth(values / 127.5 - 1, 8)).ravel().tolist() == [100, 101, 140]
    assert to_integers(ImageWithDepth(torch.tensor([[[-3.0, 3.0]]]), 8)).ravel().tolist() == [0, 255]


def test_resize_and_crop_keeps_the_centre():
    wide = torch.cat([torch.zeros(1, 40, 30), torch.ones(1, 40, 60), torch.zeros(1, 40, 30)], 2)
    torch.testing.assert_close(resize_and_crop(wide, 10), torch.ones(1, 10, 10))


def test_folder_dataset_lists_only_images(tmp_path):
    for name in ("b.PNG", "a.jpeg", "notes.txt", "._a.jpeg"):
        (tmp_path / name).touch()
    (tmp_path / "c.png").mkdir()
    assert [source.name for source in folder(tmp_path)] == ["a.jpeg", "b.PNG"]
    with pytest.raises(UserError, match="holds no images"):
        folder(tmp_path / "c.png")


def test_unique_stems_never_collide():
    names = ["a.png", "a.jpg", "A.PNG", "a.png.png", "b.png"]
    stems = make_unique_stems(names, {})
    assert len({stem.casefold() for stem in stems.values()}) == len(names) and stems["b.png"] == "b"
    assert make_unique_stems(["a.jpg"], {"a.png": "a"}) == {"a.png": "a", "a.jpg": "a.jpg"}


def test_read_image_rejects_non_finite_values(tmp_path):
    np.save(tmp_path / "a.npy", np.where(np.eye(4), np.inf, 0.5))
    with pytest.raises(UserError, match=r"a\.npy holds NaN or infinite"):
        read_image(tmp_path / "a.npy")
