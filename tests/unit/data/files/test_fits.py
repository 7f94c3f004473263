import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from file_helpers import copy_through_reader, read_array, read_series

from acdc_exp.core.errors import UserError

IMAGE = np.random.default_rng(0).integers(0, 65536, (6, 8)).astype("uint16")
CELESTIAL = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 80.0, "CRVAL2": 20.0, "CRPIX1": 3.0, "CRPIX2": 2.5}
CD_MATRIX = {"CD1_1": -1e-3, "CD1_2": 2e-4, "CD2_1": 3e-4, "CD2_2": 1e-3}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 0.01, "B_1_1": -0.02}


@pytest.mark.parametrize("dtype", ["uint16", "int8", "uint32", "uint64"])
def test_fits_offset_integers_keep_their_dtype(tmp_path, dtype):
    fits.writeto(path := tmp_path / "a.fts", values := IMAGE.astype(dtype), checksum=True)
    np.testing.assert_array_equal(read_array(path), values, strict=True)
    with fits.open(copy_through_reader(path, transform=np.flipud)) as (result,):
        np.testing.assert_array_equal(result.data, values[::-1], strict=True)
        assert "CHECKSUM" not in result.header


def test_fits_keeps_bscale_bzero_and_blank(tmp_path):
    hdu = fits.PrimaryHDU(np.where(np.eye(6, 8), -32768, IMAGE // 4).astype("int16"))
    hdu.header.update(BSCALE=0.1, BZERO=7.0, BLANK=-32768, OBJECT="M 13")
    hdu.writeto(path := tmp_path / "a.fit")
    values, expected = read_array(path), fits.getdata(path)
    np.testing.assert_allclose(np.where(values == read_series(path).no_data, np.nan, values), expected, rtol=1e-6)
    np.testing.assert_array_equal(fits.getdata(output := copy_through_reader(path)), expected)
    assert set(fits.getheader(path).items()) < set(fits.getheader(output).items())


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize(("name", "extname"), [("a.fits", "SCI"), ("a.fits.gz", "CCD"), ("a.fits.fz", "CCD")])
def test_fits_restores_only_science_hdus(tmp_path, name, extname, factor):
    hdu_class = fits.CompImageHDU if name.endswith(".fz") else fits.ImageHDU
    images = [hdu_class(IMAGE, name=key) for key in (extname, "ERR", "DQ", extname)]
    catalogue = fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1.5, 2.5])])
    fits.HDUList([fits.PrimaryHDU(), *images, catalogue]).writeto(path := tmp_path / name)
    with fits.open(copy_through_reader(path, factor, np.flipud)) as result:
        result.verify("exception")
        assert result[0].data is None and result[5].data["flux"].tolist() == [1.5, 2.5]
        for hdu, expected in zip(result[1:5], (IMAGE[::-1], IMAGE, IMAGE, IMAGE[::-1]), strict=True):
            np.testing.assert_array_equal(hdu.data, expected.repeat(factor, 0).repeat(factor, 1))


@pytest.mark.parametrize(
    "cards",
    [CD_MATRIX, CD_MATRIX | SIP, {"CDELT1": -1e-3, "CDELT2": 2e-3, "PC1_2": 0.2}, {"PC1_1": 1e-3, "PC2_2": 1e-3}],
)
def test_fits_upscaling_keeps_world_coordinates(tmp_path, cards):
    fits.writeto(path := tmp_path / "a.fits", IMAGE, fits.Header(CELESTIAL | cards))
    source, result = (WCS(fits.getheader(file)) for file in (path, copy_through_reader(path, 3)))
    pixels = np.array([[0, 0], [7, 2], [3, 5]])
    np.testing.assert_allclose(
        result.all_pix2world(3 * pixels + 1, 0), source.all_pix2world(pixels, 0), atol=1e-9, rtol=0
    )


def test_fits_rejects_upscaling_with_lookup_table_distortion(tmp_path):
    fits.writeto(path := tmp_path / "a.fits", IMAGE, fits.Header({"CPDIS1": "Lookup"}))
    with pytest.raises(UserError, match="lookup-table distortion"):
        copy_through_reader(path, 2)
