"""Angles and kernels in text files."""

import numpy as np
import pytest

from acdc_exp.core.errors import UserError
from acdc_exp.data.text_arrays import read_table
from acdc_exp.tasks.ct import ComputedTomography


def read_angles(tmp_path, text):
    (tmp_path / "angles.csv").write_text(text, encoding="utf-8")
    return ComputedTomography(noise_std="auto", angles=tmp_path / "angles.csv").listed


@pytest.mark.parametrize(
    "text",
    [
        'angle,remark\n0,first view\n22.5,\n45,"retaken, blurred"\n90,2nd try\n135,ok\n',
        "0,first\n22.5\n45\n90,retaken\n135\n",
        "Winkel;Notiz\n0;gut\n22,5;gut, aber dunkel\n45;gut\n90;gut\n135;gut\n",
        "0 first view\n22.5\n45 # retaken\n90\n135\n",
        "view,file,angle\n1,a.tif,0\n2,b.tif,22.5\n3,c.tif,45\n4,d.tif,90\n5,e.tif,135\n",
        "θ\n0\n22.5\n45\n90\n135\nend of scan\n",
        "0,22.5,45,90,135",
    ],
)
def test_angles_skip_headers_and_remarks(tmp_path, text):
    assert read_angles(tmp_path, text).tolist() == [0, 22.5, 45, 90, 135]


@pytest.mark.parametrize("value", ["O.5", "0..5", "0°", "(60)", "#N/A", "#DIV/0!", "n/a", "?"])
@pytest.mark.parametrize(
    ("template", "line"), [("{}\n45\n90\n", 1), ("angle,remark\n{},a\n45,b\n90,c\n", 2), ("45\n90\n{}\n", 3)]
)
def test_angles_reject_a_bad_first_or_last_value(tmp_path, value, template, line):
    with pytest.raises(UserError, match=f"line {line} of .*angles.csv has .* not a number"):
        read_angles(tmp_path, template.format(value))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("angle,remark\n,lost\n45,ok\n90,ok\n", "line 2 .* empty cell"),
        ("angle,remark\nabout 0,unsure\n45,ok\n90,ok\n", "line 2 .*'about 0'"),
        ("x,45,90", "line 1 .*'x'"),
        ("nan\n45\n90\n", "NaN"),
    ],
)
def test_angles_reject_a_missing_first_value(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read_angles(tmp_path, text)


def test_read_table_skips_row_labels_and_remarks(tmp_path):
    (tmp_path / "psf.csv").write_text("Measured PSF,,,\ntop,1,2,dim\nbottom,3,4,\n")
    np.testing.assert_array_equal(read_table(tmp_path / "psf.csv"), [[1, 2], [3, 4]])
