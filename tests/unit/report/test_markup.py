from acdc_exp.report.markup import escape_latex, escape_markdown


def test_escape_latex_keeps_text_literal():
    assert escape_latex("[猫]\\") == r"{[}{[}U+732B{]}{]}\textbackslash{}"
    assert escape_latex("-1 AC-DC a---b ΠGDM") == r"$-$1 AC-DC a-{}-{}-b $\Pi$GDM"


def test_escape_markdown_keeps_text_literal():
    assert escape_markdown("_a_b|c_\n") == r"\_a_b\|c\_ "
