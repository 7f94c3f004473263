"""Helpers for the tests of file formats."""

import imagecodecs
import pydicom

from acdc_exp.data.files import open_image_file


def copy_through_reader(path, factor=1, transform=lambda page: page):
    """Write the file's pages, transformed and upscaled by `factor`, as mode=restore writes restored ones."""
    (output_directory := path.parent / "output").mkdir(exist_ok=True)
    with (
        open_image_file(path) as image_file,
        (output_path := output_directory / (path.stem + image_file.suffix)).open("wb") as file,
    ):
        pages = [
            [transform(s.page(k)).repeat(factor, 0).repeat(factor, 1) for k in range(s.count)]
            for s in image_file.series
        ]
        image_file.write(file, list(map(iter, pages)), factor)
    return output_path


def encode_samples(samples, suffix, bits):
    if suffix == "avif":
        return imagecodecs.avif_encode(samples, level=100, bitspersample=bits, speed=10)
    if suffix in ("jp2", "j2k"):
        return imagecodecs.jpeg2k_encode(samples, bitspersample=bits, codecformat=suffix)
    header = f"{samples.shape[1]} {len(samples)}\n{2**bits - 1}\n"
    if suffix == "pnm":
        return f"P3\n{header}{' '.join(map(str, samples.ravel()))}\n".encode()
    return f"P{6 if suffix == 'ppm' else 5}\n{header}".encode() + samples.astype(">u2").tobytes()


def read_array(path):
    """The file's first series as one array."""
    with open_image_file(path) as image_file:
        series = image_file.series[0]
        return series.array([series.page(index) for index in range(series.count)])


def read_series(path):
    """The metadata of the file's first series. Its pages can no longer be read."""
    with open_image_file(path) as image_file:
        return image_file.series[0]


def write_dicom(path, stored, photometric="MONOCHROME2", bits=None, **attributes):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SeriesInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
    dataset.set_pixel_data(stored, photometric, bits or 8 * stored.itemsize)
    dataset.update({"PatientID": "P1", "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"]} | attributes)
    dataset.save_as(path, enforce_file_format=True)
    return path
