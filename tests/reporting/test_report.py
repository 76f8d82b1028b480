"""One study with awkward names, from a script without a main guard to the tables of a paper."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import optuna
import pandas as pd
import pytest
import skops.io
from optuna.storages.journal import JournalFileBackend, JournalStorage
from scipy import stats

import mlp_research
from mlp_research.reporting import latex

NAMES = {
    "rain": "<b>",
    "slope": "R&D_%",
    "soil": "=1+1",
    "sown": "CO₂ [δ] {a} --",
    "tonnes": "$y^2#",
}
STUDY = """
description = "<i>Yields</i> at 100%"
final = ["linear"]

[data]
source = "plots.csv"
target = "$y^2#"

[tuning]
trials = 4
folds = 2

[models.net]
kind = "mlp"
recipe = "plain"
width = 8
epochs = 10
learning_rate = { low = 1e-5, high = 1e-1, log = true }
beta_2 = { low = 0.99, high = 0.999 }

[models.linear]
[models.constant]

[saliency]
runs = 5

[[published]]
model = "<u>SVM</u>"
value = 0.01
citation = "A report on 100% of {the_plots (2020)"
protocol = "one random holdout"
"""


@pytest.fixture(scope="module")
def run(plots, runs):
    home = runs / "awkward sources"
    home.mkdir()
    plots.rename(columns=NAMES).to_csv(home / "plots.csv", index=False)
    (home / "awkward.toml").write_text(STUDY, encoding="utf-8")
    script = (
        "import mlp_research\nprint(mlp_research.run('awkward.toml', out='../awkward', quiet=True))"
    )
    (home / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=home, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("95% interval") == 1
    return mlp_research.load(runs / "awkward")


def text(run, name):
    return (run.folder / name).read_text(encoding="utf-8")


def test_the_tests_follow_from_the_fold_scores(run):
    scores = run.results.query("metric == 'rmse'").pivot(
        index="fold", columns="model", values="value"
    )
    tests = run.comparisons.set_index("against")
    assert list(tests.index) == ["linear", "constant"]
    for rival, row in tests.iterrows():
        plain = stats.ttest_rel(scores[rival], scores["net"])
        assert row["gain"] == pytest.approx((scores[rival] - scores["net"]).mean())
        assert row["p"] == pytest.approx(2 * stats.t.sf(abs(plain.statistic) / 1.5, 4))
    assert tests["p_holm"].min() == pytest.approx(2 * tests["p"].min())
    assert ((tests["verdict"] == "unclear") == (tests["p_holm"] >= 0.05)).all()


def test_the_page_is_offline_and_in_order(run):
    page = text(run, "report.html")
    order = ["net scores", "The audit", ">Leaderboard</h2>", ">Paired tests</h2>",
             ">Predicted against observed</h2>", ">Hyperparameter importance</h2>",
             ">Saliency</h2>", ">Methods</h2>", ">Provenance</h2>"]  # fmt: skip
    assert (np.diff([page.index(part) for part in order]) > 0).all()
    assert not re.search(r"""(src|href)=["'](?!data:|#)|<script|<link""", page)


def test_users_text_stays_text(run):
    for page in (text(run, "report.html"), run._repr_html_()):
        assert not re.search("<[biu]>", page)
        assert "&lt;u&gt;SVM" in page
    features = set(pd.read_csv(run.folder / "tables/saliency.csv")["feature"])
    assert {"<b>", "R&D_%", "'=1+1"} <= features


def test_a_quoted_figure_is_marked_and_never_wins(run):
    table = pd.read_csv(run.folder / "tables/leaderboard.csv")
    assert table["quoted"].tolist() == [False] * 3 + [True]
    assert "(quoted, 1)" in text(run, "tables/leaderboard.md")
    assert "one random holdout" in text(run, "tables/leaderboard.tex")
    assert "SVM" not in text(run, "report.html").partition(">Leaderboard<")[0]


def test_the_setting_that_matters_is_the_important_one(run):
    shares = pd.read_csv(run.folder / "tables/importance.csv").query("model == 'net'")
    assert shares.set_index("setting")["importance"]["learning_rate"] > 0.5


def test_the_methods_say_what_ran_and_cite_only_that(run):
    methods = text(run, "methods.md")
    for fact in ["5 random folds", "4 for net and linear", "Nothing was tuned for constant"]:
        assert fact in methods
    keys = set(re.findall(r"@\w+\{(\w+),", text(run, "references.bib")))
    assert keys == {*re.findall(r"\[@(\w+)\]", methods), "quoted1"}
    assert {"nadeau2003", "akiba2019"} <= keys
    assert not {"breiman2001", "holzmueller2024", "diebold1995"} & keys


def test_figures_are_vector(run):
    for path in (run.folder / "figures").glob("*.pdf"):
        assert b"/Subtype /Image" not in path.read_bytes(), path


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(run, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    rows = [["*", "[1]"], *([chr(code), "-1"] for code in range(32, 127))]
    (folder / "long.tex").write_text(latex.tables("long", "\\ ~ %", rows, "lr"))
    tables = "".join(
        rf"\input{{{name}}}" for name in ["long", "tables/leaderboard", "tables/saliency"]
    )
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "bare.tex").write_text(preamble + tables + r"\end{document}")
    pdflatex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error"]
    report = [*pdflatex, "report"]
    for command in ([*pdflatex, "bare"], report, ["bibtex", "report"], report, report):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
    assert "undefined" not in done.stdout


def test_optunas_dashboard_opens_the_sweep(run, serve):
    journal = run.folder / "optuna.log"
    server = serve("optuna_dashboard._cli", journal, "--host", "127.0.0.1", "--port", "{port}")
    storage = JournalStorage(JournalFileBackend(str(journal)))
    study = optuna.load_study(study_name="awkward: net, fold 0.2", storage=storage)
    own = run.trials.query("model == 'net' and fold == 2")
    assert study.best_value == own["value"].min()
    listed = json.load(server.wait().open("/api/studies"))["study_summaries"]
    assert len(listed) == 5 + 6
    shown = json.load(server.open(f"/api/studies/{listed[0]['study_id']}"))
    assert len(shown["trials"]) == 4


def test_a_stored_model_is_no_pickle_and_holds_nothing_foreign(run, plots, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    stored = folder / "model" / "linear" / "estimator.skops"
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(stored).namelist()} <= {
        "json",
        "npy",
    }
    skops.io.dump([None, shutil.copyfile], stored)
    with pytest.raises(mlp_research.UserError, match="more than a built-in model"):
        mlp_research.load(folder).predict(plots.rename(columns=NAMES))
