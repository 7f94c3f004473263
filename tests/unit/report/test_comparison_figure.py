from PIL import Image

from acdc_exp.report.comparison_figure import find_most_different_box


def test_find_most_different_box_locates_the_only_difference():
    plain = Image.new("L", (90, 60))
    (marked := plain.copy()).paste(255, (70, 5, 80, 15))
    assert find_most_different_box([plain, marked], 10) == (70, 5, 10)
