"""A fixed test cohort: the model that is saved, and rows that are unlike those trained on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlp_research
from mlp_research.data.shift import Profile
from mlp_research.errors import ShiftWarning
from mlp_research.plan import make_plan
from mlp_research.provenance import make_manifest


def cohort(seed, n=200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.uniform(20, 80, n).round(4), "sex": rng.choice(["f", "m"], n)})
    table["marker"] = np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n).round(2))
    return table.assign(y=np.where(rng.normal(table["age"], 20) > 55, "+ve", "-ve"))


def study(folder, test, **data):
    cohort(0).to_csv(folder / "first.csv", index=False)
    test.to_csv(folder / "second.csv", index=False)
    files = {"source": str(folder / "first.csv"), "test_source": str(folder / "second.csv")}
    keys = {"name": "cohorts", "tuning": {"trials": 3}, "models": {"forest": {"trees": 10}}}
    return keys | {"data": files | {"target": "y"} | data}


@pytest.fixture(scope="module")
def run(tmp_path_factory, runs):
    folder = tmp_path_factory.mktemp("cohorts")
    table = study(folder, cohort(1), submission=str(folder / "second.csv"))
    return mlp_research.run(table, out=runs / "cohorts", workers=1, quiet=True)


def test_the_saved_model_is_the_one_that_was_validated(run):
    predicted = run.predict(cohort(1))
    np.testing.assert_array_equal(predicted["p_+ve"], run.predictions["p_+ve"])
    assert set(pd.read_csv(run.folder / "submission.csv")["y"]) == {"+ve", "-ve"}
    assert (run.audit, set(predicted["warning"])) == ([], {""})


def test_training_on_both_cohorts_is_a_choice(run, runs, tmp_path):
    table = study(tmp_path, cohort(1), train_on_test=True)
    both = mlp_research.run(table, out=runs / "both cohorts", workers=1, quiet=True)
    assert both.results.equals(run.results)
    fits = pd.read_csv(both.folder / "fits.csv")
    assert fits["n_train"].tolist() == [200, 400]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"age": lambda t: 12 * t["age"]}, "age' may be in other units"),
        ({"marker": lambda t: t["marker"] / 100}, "marker' may be in other units"),
        ({"sex": lambda t: t["sex"].map({"f": "2", "m": "1"})}, "sex' has a label that"),
        ({"age": np.nan}, "age' is empty"),
        ({"marker": np.nan}, "marker' is empty"),
    ],
)
def test_a_shift_is_reported_and_its_rows_are_marked(run, tmp_path, change, words):
    shifted = cohort(1).assign(**change)
    [finding] = make_manifest(make_plan(study(tmp_path, shifted), tmp_path)).findings
    assert words in finding
    assert run.predict(shifted)["warning"].str.contains(words.replace("'", "")).mean() > 0.8
    with pytest.warns(ShiftWarning, match="of 200 rows are unlike"):
        run.predict_to(shifted, tmp_path / "out.csv")


def test_a_cohort_whose_classes_are_all_new_is_reported(tmp_path):
    recoded = cohort(1).assign(y=lambda t: t["y"].map({"+ve": "yes", "-ve": "no"}))
    findings = make_manifest(make_plan(study(tmp_path, recoded), tmp_path)).findings
    assert "in 200 of 200, 'y' has a label that training never saw" in findings[0]


def test_one_odd_row_is_marked_alone(run):
    rows = cohort(2, 5).assign(age=[30, 300, 50, 60, 85], sex=["f", "f", "x", "m", "m"])
    assert (run.predict(rows)["warning"] != "").tolist() == [False, True, True, False, False]


@given(st.integers(0, 10**6), st.sampled_from([1, 10, 30, 500]), st.floats(0.1, 3))
def test_a_sample_of_the_same_population_is_no_shift(seed, n_rows, skew):
    rng = np.random.default_rng(seed)
    values = pd.Series(rng.lognormal(0, skew, 300 + n_rows) * (rng.random(300 + n_rows) < 0.6))
    values[rng.random(len(values)) < 0.2] = np.nan
    assert not any(shift.is_whole for shift in Profile.of("x", values[:300]).shifts(values[300:]))


@pytest.mark.parametrize("doses", [["10,5", "2,5", "0,25"], ["100 mg", "20 mg", "5 mg"]])
def test_a_few_numbers_make_subgroups_in_their_order_however_they_are_spelt(tmp_path, doses):
    cohort(0).assign(dose=np.resize(doses, 200)).to_csv(tmp_path / "a.csv", index=False)
    data = {"source": "a.csv", "target": "y", "subgroups": "dose", "types": {"dose": "number"}}
    [task] = make_plan({"name": "doses", "data": data}, tmp_path).tasks
    levels = task.problem.tables()["subgroups"]["level"]
    assert list(levels.unique()) == doses[::-1]
