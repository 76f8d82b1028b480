"""A file that is read in parts means what it means whole."""

import numpy as np
import pandas as pd
import pytest

from mlp_research import UserError
from mlp_research.data import delimited, frames, readers

N = 600


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    # Nothing in the first half tells which mark is the decimal one, or whether days come first.
    size = np.r_[rng.integers(1000, 9000, N // 2) / 1000, rng.integers(10, 90, N // 2) / 10]
    days = np.r_[rng.integers(1, 13, N // 2), rng.integers(1, 29, N // 2)]
    sold = pd.to_datetime({"year": 2021, "month": rng.integers(1, 13, N), "day": days})
    frame = pd.DataFrame({"id": np.arange(N) + 1, "size": size, "sold": sold})
    return frame.assign(y=size + sold.dt.month + rng.normal(size=N))


@pytest.fixture(scope="module")
def run(table, runs, linear_run):
    """Trained on a file with decimal points, and dates that have the day first."""
    table.to_csv(runs / "parts.csv", index=False, date_format="%d/%m/%Y")
    return linear_run(runs / "parts.csv", "y", runs / "parts")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(delimited, "_BYTES_A_PART", 2048)
    monkeypatch.setattr(frames, "_VALUES_A_PART", 400)


def abroad(table):
    texts = (
        table["size"].map("{:.3f}".format).where(table.index < N // 2, table["size"].astype("str"))
    )
    return table.assign(size=texts.str.replace(".", ",")).drop(columns="y")


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_a_later_part_settles_how_an_earlier_one_is_spelt(run, table, tmp_path, name):
    abroad(table).to_csv(tmp_path / "new.csv", sep=";", index=False, date_format="%m/%d/%Y")
    table.to_parquet(tmp_path / "new.parquet")
    assert len(list(readers.read_parts(tmp_path / name))) > 4
    assert run.predict_to(tmp_path / name, tmp_path / "out.csv") == N
    written = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(written, run.predict(table), rtol=1e-6)


def test_what_a_file_leaves_ambiguous_is_read_as_in_training(run, table, tmp_path):
    table[:5].to_csv(tmp_path / "few.csv", index=False, date_format="%d/%m/%Y")
    expected = run.predict(table[:5])["predicted"]
    np.testing.assert_allclose(run.predict(tmp_path / "few.csv")["predicted"], expected)


def test_a_late_mistake_names_its_row_and_leaves_the_output_alone(run, table, tmp_path):
    spoilt = table.astype({"size": object})
    spoilt.loc[555, "size"] = "large"
    spoilt.to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(UserError, match="'size', data row 556: 'large'"):
        run.predict_to(tmp_path / "new.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
