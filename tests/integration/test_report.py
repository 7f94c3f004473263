import html.parser
import json
import os
import re
import shutil
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import scipy.stats
from helpers import ROOT, manifest, run, table, write_photographs
from matplotlib.text import Text
from PIL import Image
from report_helpers import report, report_tables, write_fake_run

from acdc_exp.config.compose import make_text_override
from acdc_exp.core.errors import UserError
from acdc_exp.core.files import write_text
from acdc_exp.report import comparison_figure, figures
from acdc_exp.report.collect import collect
from acdc_exp.report.paper_figures import gather_figures
from acdc_exp.report.published import get_published_scores

SPECIAL_TEXT = "=a_b & 5% <i>, é $x$"


def test_report_statistics_match_scipy(tmp_path):
    rng = np.random.default_rng(0)
    best = rng.normal(30, 3, 9)
    close, poor = best - rng.uniform(-0.3, 1, 9), best - rng.normal(4, 1, 9)
    for method, scores in (("ddrm", poor), ("dps", best), ("pmc", close)):
        write_fake_run(tmp_path / method, scores, f"baseline={method}")
    rows = report(tmp_path)
    assert [row["psnr_rank"] for row in rows] == ["3", "1", "2"]
    for row, scores in zip(rows[::2], (poor, close), strict=True):
        low, high = scipy.stats.ttest_1samp(scores, 0).confidence_interval()
        assert (float(row["psnr"]), float(row["psnr_ci95"])) == pytest.approx((scores.mean(), (high - low) / 2))
        assert float(row["psnr_p"]) == pytest.approx(scipy.stats.ttest_rel(scores, best).pvalue)
    text = (tmp_path / "report" / "report.md").read_text(encoding="utf-8")
    assert f"**{best.mean():.2f} ± " in text and f" <ins>{close.mean():.2f} ± " in text


@pytest.mark.parametrize(
    ("overrides", "options", "count"),
    [
        (["task.noise_std=0.1"], {}, 3),
        (["task.std=2"], {}, 3),
        ([], {"seed": 1}, 3),
        ([], {"digest": "e"}, 3),
        ([], {}, 4),
    ],
)
def test_report_never_ranks_different_measurements_together(tmp_path, overrides, options, count):
    write_fake_run(tmp_path / "a", [1, 2, 3], "baseline=dps")
    write_fake_run(tmp_path / "b", range(count), "baseline=ddrm", *overrides, **options)
    first, second = report(tmp_path)
    assert first["table"] != second["table"] and first["psnr_rank"] == second["psnr_rank"] == ""


def test_report_distinguishes_variants_and_counts_copies_once(tmp_path):
    write_fake_run(tmp_path / "a", [1, 2], "baseline=ddrm")
    write_fake_run(tmp_path / "b", [2, 4], "baseline=ddrm", "baseline.eta=0.5")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "run.json").write_text("{")
    assert [row["method"] for row in report(tmp_path)] == ["DDRM eta=0.85", "DDRM eta=0.5"]
    assert "Left out: broken" in (tmp_path / "report" / "report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("overrides", "count", "published"),
    [
        (["schedule=paper"], 100, "30.439"),
        (["baseline=daps"], 100, "29.529"),
        (["schedule=paper"], 10, None),
        ([], 100, None),
        (["schedule=paper", "schedule.dc_calls=0"], 100, None),
        (["schedule=paper", "prior=cifar10"], 100, None),
        (["schedule=paper", "task.noise_std=0.1"], 100, None),
        (["baseline=daps", "budget=0.5"], 100, None),
    ],
)
def test_report_shows_published_scores_only_in_the_papers_setting(tmp_path, overrides, count, published):
    write_fake_run(tmp_path / "run", range(count), "task=sr", "dataset=ffhq", *overrides)
    (row,) = report(tmp_path)
    assert row.get("published_psnr") == published and float(row["psnr"]) == (count - 1) / 2


def test_report_of_shards_equals_the_unsharded_one(tmp_path):
    photos = write_photographs(tmp_path / "photos", [f"{index}.png" for index in range(5)])
    settings = ("precision=fp32", "batch_size=1")
    run(photos, tmp_path / "whole", *settings, in_sweep=True)
    for shard in (0, 2):
        run(photos, tmp_path / "split", *settings, "shards=3", f"shard={shard}", in_sweep=True)
    assert report_tables(tmp_path / "split")[0]["status"] == "partial (3 of 5)"
    run(photos, tmp_path / "split", *settings, "shards=3", "shard=1", in_sweep=True)
    (whole,), (split,) = report_tables(tmp_path / "whole"), report_tables(tmp_path / "split")
    assert whole | {"seconds": 0} == split | {"seconds": 0} and whole["n"] == "5"


def test_report_marks_failed_partial_and_not_applicable_rows(photos, tmp_path):
    out = tmp_path / "out"
    run(photos, out, "task=hdr", in_sweep=True)
    run(photos, out, "task=hdr", "baseline=hqs", in_sweep=True)
    for overrides in (["baseline=ddrm"], ["baseline=dps", "baseline.steps=0"]):
        with pytest.raises(UserError):
            run(photos, out, "task=hdr", *overrides, in_sweep=True)
    (hqs,) = out.glob("*hqs*")
    for lost in ("metrics.csv", "records/c.json"):
        (hqs / lost).unlink()
    (hqs / "run.json").write_text(json.dumps(manifest(hqs) | {"state": "running"}))
    rows = report_tables(out)
    assert [row["status"] for row in rows] == ["ok", "not applicable", "failed", "partial (2 of 3)"]
    assert len({row["table"] for row in rows}) == 1 and not any(row["psnr_rank"] for row in rows)


def test_report_escapes_users_text_and_draws_figures(tmp_path):
    photos = write_photographs(tmp_path / SPECIAL_TEXT, [f"{SPECIAL_TEXT}.png", "NA.png"])
    out = tmp_path / "out"
    run(photos, out, make_text_override("label", SPECIAL_TEXT), "stages=3", "curves=true", in_sweep=True)
    run(photos, out, "budget=0.5", "runs=2", in_sweep=True)
    for steps in (1, 5):
        run(photos, out, f"denoiser.dc_steps={steps}", in_sweep=True)
    rows = report(out)
    assert rows[0]["method"] == f"'{SPECIAL_TEXT}" and {row["n"] for row in rows} == {"2"} and len(rows) == 5

    texts, parser = [], html.parser.HTMLParser()
    parser.handle_data = texts.append
    parser.feed(page := (out / "report" / "report.html").read_text(encoding="utf-8"))
    assert f"{SPECIAL_TEXT}" in texts and page.count('src="data:image/png') == page.count(" src=") == 5
    assert r"=a\_b \& 5\% \textless{}i\textgreater{}, é \$x\$" in (out / "report" / "report.tex").read_text(
        encoding="utf-8"
    )
    assert r"=a_b \& 5% \<i\>, é \$x\$" in (out / "report" / "report.md").read_text(encoding="utf-8")
    assert all(Image.open(file).width > 300 for file in (out / "report" / "figures").glob("*.png"))
    assert [file.read_bytes()[:5] for file in (out / "report" / "figures").glob("*.pdf")] == [b"%PDF-"] * 5


def test_report_rejects_a_directory_without_runs(tmp_path):
    with pytest.raises(UserError, match="holds no run"):
        report(tmp_path)


def test_latex_report_loads_only_packages_of_a_minimal_tex_live(tmp_path):
    write_fake_run(tmp_path / "a", [1, 2])
    report(tmp_path)
    package_lists = re.findall(r"\\usepackage[^{]*\{(.*?)\}", (tmp_path / "report" / "report.tex").read_text("utf-8"))
    assert set(",".join(package_lists).split(",")) == {"fontenc", "booktabs", "longtable", "graphicx", "geometry"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_report_compiles(tmp_path):
    for task in ("sr", "hdr"):
        write_fake_run(tmp_path / task, [1, 2], f"task={task}", make_text_override("label", f"[{SPECIAL_TEXT}猫"))
        write_fake_run(tmp_path / f"{task}2", [2, 5], f"task={task}", "baseline=dps")
    report(tmp_path, "report.intervals=true")
    overrides = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "report.tex"]
    result = subprocess.run(overrides, cwd=tmp_path / "report", capture_output=True)
    assert result.returncode == 0 and b"Overfull \\hbox" not in result.stdout, result.stdout[-1500:]


BROWSER_SCRIPT = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const set = (control, value, event) => { control.value = value; control.dispatchEvent(new Event(event)); };
const orders = [0, 1].map(() => (all("th")[1].click(),
  all("tbody tr").map((row) => parseFloat(row.cells[1].innerText))));
const [left, right] = all(".stage img"), apart = left.src !== right.src;
set(all("select")[1], all("select")[2].value, "change");
set(all("input")[0], 20, "input");
set(all("input")[1], 4, "input");
const style = [getComputedStyle(right.parentElement).clipPath, getComputedStyle(right).scale];
document.title = JSON.stringify([orders, apart, left.src === right.src, ...style]);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_html_report_sorts_and_compares_in_a_browser(photos, tmp_path):
    for method in ("acdc", "first_guess", "dpir"):
        run(
            photos,
            tmp_path / "out",
            f"baseline={method}",
            make_text_override("label", f"</script>{method}"),
            in_sweep=True,
        )
    report(tmp_path / "out")
    (page := tmp_path / "alone.html").write_bytes(
        (tmp_path / "out/report/report.html").read_bytes() + BROWSER_SCRIPT.encode()
    )
    quiet = "--headless --disable-gpu --no-sandbox --no-first-run --disable-background-networking --no-proxy-server"
    overrides = [*quiet.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'browser'}"]
    shown = subprocess.run(
        ["chromium", *overrides, "--dump-dom", page.as_uri()], capture_output=True, timeout=120
    ).stdout
    (falling, rising), apart, alike, clip, zoom = json.loads(re.findall(rb"<title>(.*?)</title>", shown)[0])
    assert len(rising) == 3 and rising == sorted(rising) == falling[::-1]
    assert apart and alike and "20%" in clip and zoom == "4"


def test_gather_figures_numbers_them_as_the_paper_does(tmp_path):
    for name, suffix in product(("table9_motion_blur_pictures", "table10_motion_blur_pictures"), (".png", ".pdf")):
        write_text(tmp_path / "pictures/report/figures" / f"{name}{suffix}", name)
    assert gather_figures(tmp_path) == [number for number in range(1, 18) if number != 4]
    assert [(tmp_path / "figures" / f"figure{number}.pdf").read_text()[:7] for number in ("04", "18")] == [
        "table10",
        "table9_",
    ]


def test_published_scores_accept_the_former_default_of_dpir_on_sr(tmp_path):
    overrides = "dataset=ffhq", "prior=drunet", "task=sr", "baseline=dpir", "baseline.least_sigma=0.03137"
    write_fake_run(tmp_path / "a", range(100), *overrides)
    assert get_published_scores(collect(tmp_path)[0][0])["psnr"] == pytest.approx(28.8, abs=0.05)


def read_paper(root, suffix="md"):
    return (root / "report" / f"paper.{suffix}").read_text(encoding="utf-8")


def test_paper_table_has_datasets_across_or_methods_across(tmp_path):
    for dataset, task, (rank, method) in product(("ffhq", "imagenet"), ("sr", "hdr"), enumerate(("dps", "daps"))):
        overrides = f"dataset={dataset}", f"task={task}", f"baseline={method}"
        extra = {"psnr_turned": [1, 2]} if (dataset, task) == ("ffhq", "hdr") else {}
        write_fake_run(
            tmp_path / f"{dataset}{task}{method}", [30 - rank, 32 - rank], *overrides, digest=dataset, **extra
        )
    report(tmp_path)
    text = read_paper(tmp_path, "tex")
    assert text.count(r"\midrule") == 2 and "Means over 2 images" in text and r"\label{tab:results}" in text
    assert r"DAPS & \underline{30.00} & -- & 5 & 1.00 & \underline{30.00} & 5 & 1.00 \\" in text
    report(tmp_path, across="method", intervals=True)
    *_, row = (text := read_paper(tmp_path)).splitlines()
    assert row.startswith("| Super-resolution (factor 4), ImageNet") and "| **31.00 ± 12.71** | 5 | 1.00 |" in row
    assert "180°" not in text


def test_report_pools_the_seeds_that_all_methods_share(tmp_path, capsys):
    for task, seed in product(("sr", "hdr"), range(3)):
        write_fake_run(tmp_path / f"a{task}{seed}", [20 + seed, 30 + seed], f"task={task}", "baseline=dps", seed=seed)
        write_fake_run(tmp_path / f"b{task}{seed}", [[15, 15, 24][seed], 30], f"task={task}", "baseline=pmc", seed=seed)
    write_fake_run(tmp_path / "extra", [90, 90], "task=sr", "baseline=pmc", seed=3)
    rows = report(tmp_path, spread=True)
    assert [(row["seeds"], row["psnr"], row["psnr_rank"]) for row in rows] == 2 * [
        ("0 1 2", "26.0", "1"),
        ("0 1 2", "24.0", "2"),
    ]
    assert "| DPS | **26.00 ± 1.00** | 5 | 1.00 | **26.00 ± 1.00** |" in read_paper(tmp_path)
    assert "Left out: seed 3" in capsys.readouterr().out
    assert [row["psnr_rank"] for row in report(tmp_path, seeds=[2])] == ["1"] * 4


def test_paper_table_never_mixes_seeds_in_a_row(tmp_path):
    for task, seed in (("sr", 1), ("hdr", 2)):
        write_fake_run(tmp_path / task, [seed, seed], f"task={task}", seed=seed)
    report(tmp_path)
    assert read_paper(tmp_path).splitlines()[-2:] == [
        "| Seed 2 | AC-DC | 2.00 | 5 | 1.00 | – | – | – |",
        "| Seed 1 | AC-DC | – | – | – | 1.00 | 5 | 1.00 |",
    ]


def test_report_does_not_drop_a_seed_on_which_a_method_failed(tmp_path):
    for method, seed in product(("dps", "pmc"), range(2)):
        state = "failed" if (method, seed) == ("pmc", 1) else "complete"
        write_fake_run(tmp_path / f"{method}{seed}", [1, 2], f"baseline={method}", seed=seed, state=state)
    assert [(row["seeds"], row["status"]) for row in report(tmp_path)] == [
        ("0 1", "ok"),
        ("0 1", "partial (1 of 2 seeds)"),
    ]


def test_report_ranks_methods_with_different_priors_and_names_them(tmp_path):
    write_fake_run(tmp_path / "a", [30, 32], "baseline=dps", weights="first")
    write_fake_run(tmp_path / "b", [20, 22], "baseline=dps", "prior.path=finetuned", weights="second")
    write_fake_run(tmp_path / "c", [27, 29], "baseline=dpir", "prior=drunet")
    write_fake_run(tmp_path / "d", [25, 27], "baseline=tv", weights=None)
    assert {row["method"]: row["psnr_rank"] for row in report(tmp_path)} == {
        "DPS (prior compact path=default)": "1",
        "DPIR (prior drunet)": "2",
        "TV": "3",
        "DPS (prior compact path=finetuned)": "4",
    }


def test_report_selects_renames_and_compares_with_the_reference(tmp_path):
    rng = np.random.default_rng(0)
    scores = {name: rng.normal(mean, 1, 8) for name, mean in {"acdc": 30, "dps": 28, "pmc": 29.5, "ddrm": 40}.items()}
    for method, values in scores.items():
        write_fake_run(tmp_path / method, values, f"baseline={method}")
    rows = report(tmp_path, "report.methods={pmc: null, dps: Theirs, acdc: Ours}", "report.reference=acdc")
    assert [(row["method"], row["psnr_rank"]) for row in rows] == [("PMC", "2"), ("Theirs", "3"), ("Ours", "1")]
    for row, method, factor in zip(rows, ("pmc", "dps"), (1, 2), strict=False):
        expected = scipy.stats.ttest_rel(scores[method], scores["acdc"])
        low, high = expected.confidence_interval()
        actual = [float(row[f"psnr_diff{suffix}"]) for suffix in ("", "_ci95", "_p_holm")]
        assert actual == pytest.approx([(low + high) / 2, (high - low) / 2, factor * expected.pvalue])
    assert r"\label{tab:differences}" in read_paper(tmp_path, "tex")


@pytest.mark.parametrize(
    "options",
    [
        {"methods": ["dpss"]},
        {"reference": "dps"},
        {"seeds": [7]},
        {"published": ["tv"]},
        {"x": "task.std"},
        {"y": "fid"},
        {"images": ["absent.png"]},
        {"zoom": [[0, 0, 4]]},
        {"intervals": True, "spread": True},
    ],
)
def test_report_rejects_an_option_that_matches_nothing(tmp_path, options):
    write_fake_run(tmp_path / "a", [1, 2])
    with pytest.raises(UserError, match=f"report.{next(iter(options))}"):
        report(tmp_path, **options)


@pytest.fixture
def drawn_figures(monkeypatch):
    """The Figure objects by file stem. Nothing is rendered."""
    drawn = {}

    def record_figure(figure, path, dpi=None):
        drawn[path.stem] = figure
        write_text(path, "")

    for module in (figures, comparison_figure):
        monkeypatch.setattr(module, "save_figure", record_figure)
    return drawn


def read_legend(figure):
    (legend,) = figure.legends
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text().strip(): handle.get_color() for text, handle in pairs}


def test_plots_have_true_legends_one_colour_per_method_and_legible_text(tmp_path, drawn_figures):
    for noise, steps, eta in product((0.05, 0.1), (4, 12), (0.5, 0.9)):
        overrides = "baseline=ddrm", f"task.noise_std={noise}", f"baseline.steps={steps}", f"baseline.eta={eta}"
        write_fake_run(tmp_path / "_".join(overrides), [steps - noise] * 2, *overrides, nfe=steps, lpips=[eta] * 2)
    write_fake_run(tmp_path / "acdc", [1, 2], lpips=[1, 1])
    report(tmp_path, x="task.noise_std", y="psnr")
    legends = {name: read_legend(figure) for name, figure in drawn_figures.items()}
    assert list(legends["table1_gaussian_blur_cost"]) == ["AC-DC", "DDRM eta=0.5", "DDRM eta=0.9"]
    assert legends["table1_gaussian_blur_tradeoff"] == legends["table1_gaussian_blur_cost"] and len(legends) == 5
    assert len({colour for legend in legends.values() for colour in legend.values()}) == 2
    (axes,) = drawn_figures["table1_gaussian_blur_sweep"].axes
    np.testing.assert_allclose(axes.lines[1].get_xydata(), [[0.05, 3.95], [0.1, 3.9]])
    for figure in drawn_figures.values():
        assert figure.get_figwidth() == 3.25 and min(text.get_fontsize() for text in figure.findobj(Text)) >= 7
    report(tmp_path, x="baseline.eta", y="lpips")
    assert list(read_legend(drawn_figures["table2_gaussian_blur_sweep"])) == ["DDRM steps=4", "DDRM steps=12"]


def test_comparison_figure_shows_the_chosen_image_and_box(tmp_path, drawn_figures):
    photos = write_photographs(tmp_path / "photos", [f"{index}.png" for index in range(10)], (32, 32))
    out = run(photos, tmp_path / "out", "baseline=first_guess")
    report(out, images=["9.png"], zoom=[[2, 4, 5]])
    (figure,) = drawn_figures.values()
    inset = Image.fromarray(np.asarray(figure.axes[0].images[0].get_array())).crop((146, 146, 256, 256))
    assert len(figure.axes) == 3
    np.testing.assert_array_equal(np.array(inset)[11::22, 11::22], np.array(Image.open(photos / "9.png"))[4:9, 2:7])
    with pytest.raises(UserError, match=r"exceeds 9\.png"):
        report(out, images=["9.png"], zoom=[[30, 0, 5]])


TWO_COLUMN_DOCUMENT = r"""\documentclass[twocolumn]{article}
\usepackage[textwidth=6.75in,columnsep=0.25in]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
\input{paper.tex}\noindent\includegraphics[width=\linewidth]{figures/table1_sr_pictures.pdf}
\end{document}
"""


def test_comparing_page_gives_a_three_seed_equal_nfe_table_and_figures(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "comparing.md").read_text("utf-8"), re.DOTALL))
    write_text(tmp_path / "mine.py", blocks["python"])
    write_text(tmp_path / blocks["yaml"].splitlines()[0].removeprefix("# "), blocks["yaml"])
    search_path = os.pathsep.join([".", str(ROOT)])
    script = f'acdc() {{ PYTHONPATH="{search_path}" "{sys.executable}" -m acdc_exp "$@"; }}\n' + blocks["sh"]
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    directory, text = tmp_path / "runs" / "report", read_paper(tmp_path / "runs", "tex")
    assert [(row["method"], row["seeds"], row["nfe"]) for row in table(directory / "report.csv")] == [
        (method, "0 1 2", "8.0") for method in ("DPIR", "AC-DC", "Ours")
    ]
    assert "tuned for DPIR, AC-DC, Ours" in text and "average pooling" in text and r"mae$\downarrow$" in text
    assert "ddagger" not in text and len(list(directory.glob("figures/*_tradeoff.pdf"))) == 1
    if shutil.which("pdflatex"):
        write_text(directory / "main.tex", TWO_COLUMN_DOCUMENT)
        result = subprocess.run(
            ["pdflatex", "-interaction=nonstopmode", "main.tex"], cwd=directory, capture_output=True
        )
        assert result.returncode == 0 and b"Overfull \\hbox" not in result.stdout, result.stdout[-1500:]
