"""Bagging, blending, derived features and the linear start."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import log_loss, r2_score

from mlp_research.analysis.blending import greedy_weights, temperature
from mlp_research.data.dataset import Dataset, Sample
from mlp_research.data.derived import derive
from mlp_research.data.encoding import Encoding
from mlp_research.data.splits import Splitter
from mlp_research.models import linear_start
from mlp_research.models.mlp import MLP
from mlp_research.models.storing import files_of, from_files
from mlp_research.networks.backend import ops
from mlp_research.networks.trainer import orthogonalised
from mlp_research.study.schema import SplitSpec
from mlp_research.study.space import Space

TRAIN, TEST = np.arange(900), np.arange(900, 1200)
EVERYTHING = {
    "target_codes": "pairs", "number_pairs": 4, "bins": 4, "waves": 2, "linear_start": True,
    "swap_noise": 0.1, "sparsity": 1e-3, "label_smoothing": 0.05, "loss": "huber", "depth": 3,
    "optimiser": "muon", "target_transform": "log", "width": 16, "one_hot_levels": 20, "epochs": 8,
}  # fmt: skip


def sample_of(features, target, n_classes=0, rows=TRAIN):
    data = Dataset(pd.DataFrame(features).rename(columns=str), target, n_classes)
    return Sample(data, rows, Splitter(SplitSpec.parse({}), np.arange(len(target))), 0)


def settings(**keys):
    space = Space.parse(MLP.defaults(keys) | keys, MLP.settings, "mlp")
    return MLP.settings.parse(space.fixed | space.defaults)


def planted(n_classes=0):
    """The target follows a ratio, a category of 60 levels, and a pair of small categories."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.lognormal(0, 2, (3, 1200))
    b = a * rng.uniform(0.5, 1.5, 1200)
    farm, soil, crop = (rng.integers(n, size=1200) for n in (60, 6, 6))
    signal = 3 * b / a + rng.normal(size=60)[farm] + rng.normal(size=(6, 6))[soil, crop]
    labels = {"farm": farm, "soil": soil, "crop": crop}
    features = {"a": a, "b": b, "noise": noise} | {
        n: pd.Categorical(v.astype(str)) for n, v in labels.items()
    }
    target = np.digitize(signal, [2.5, 3.5]) if n_classes else np.exp(signal / 2)
    return sample_of(features, target, n_classes)


def test_planted_pairs_and_codes_are_found_and_noise_gives_none():
    sample, wanted = planted(), Encoding(target_codes="pairs", number_pairs=4)
    found, _ = derive(
        replace(sample, data=replace(sample.data, target=np.log(sample.data.target))), wanted
    )
    assert (set(found.pairs[0].columns), found.pairs[0].operation) == ({"a", "b"}, "/")
    assert [sorted(code.columns) for code in found.codes][:2] == [["farm"], ["crop", "soil"]]
    noise = np.random.default_rng(1).normal(size=1200)
    found, _ = derive(sample_of(sample.data.features, noise), wanted)
    assert (found.pairs, [code.columns for code in found.codes]) == ([], [["farm"]])


def test_a_members_codes_know_nothing_of_the_targets_that_it_holds_out():
    sample, wanted = planted(), Encoding(target_codes="columns")
    held = sample.bags[3][1]
    target = sample.data.target.copy()
    target[held] = target[held[::-1]]  # The same values, so that their mean and spread stay.
    changed = sample_of(sample.data.features, target)
    before, after = (derive(one, wanted)[1][..., 0] for one in (sample, changed))
    # But for their common centre and scale.
    assert spearmanr(before[3], after[3])[0] > 0.999999 > 0.999 > spearmanr(before[2], after[2])[0]


@pytest.mark.parametrize("n_classes", [0, pytest.param(3, marks=pytest.mark.slow)])
def test_every_feature_ignores_test_rows_and_survives_storage(n_classes):
    sample, chosen = planted(n_classes), settings(**EVERYTHING)
    data = sample.data
    fitted, held_out = MLP.fit_bag(sample, chosen)
    predicted = fitted.predict(data.features, TEST)
    assert np.isnan(held_out[TEST]).all() and np.isfinite(held_out[TRAIN]).all()

    features, target = data.features.copy(), data.target.copy()
    target[TEST], features.loc[TEST[100:], "a"] = target[TEST[::-1]], 1e6
    other, again = MLP.fit_bag(sample_of(features, target, n_classes), chosen)
    np.testing.assert_array_equal(again, held_out)
    np.testing.assert_array_equal(other.predict(features, TEST)[:100], predicted[:100])

    fresh = data.features.iloc[TEST].reset_index(drop=True)
    for model in (fitted, fitted.detached(), from_files(files_of(fitted), MLP.load)):
        np.testing.assert_allclose(model.predict(fresh, np.arange(300)), predicted, 1e-4, 1e-5)


@pytest.mark.slow
def test_scores_out_of_fold_show_no_skill_on_noise():
    sample = planted()
    noise = sample_of(sample.data.features, np.random.default_rng(2).normal(size=1200))
    _, held_out = MLP.fit_bag(noise, settings(**EVERYTHING | {"epochs": 30}))
    assert r2_score(noise.target, held_out[TRAIN]) < 0.02


@pytest.mark.parametrize("shape", [(60, 5), (30, 80)])
def test_the_linear_start_is_scikit_learns_ridge(shape, monkeypatch):
    monkeypatch.setattr(linear_start, "_PENALTIES", np.array([0.1]))
    rng = np.random.default_rng(0)
    x, y, train = rng.normal(size=shape), rng.normal(size=shape[0]), np.arange(8, shape[0])
    [(kernel, bias)] = linear_start.ridge_by_fold(
        x, [np.arange(shape[1])], y, 0, [(train, np.arange(8))]
    )
    ridge = Ridge(0.1 * len(train)).fit(x[train], y[train])
    np.testing.assert_allclose([*kernel[:, 0], *bias], [*ridge.coef_, ridge.intercept_], atol=1e-9)


def test_the_first_setting_is_near_ridge_on_collinear_spectra():
    rng, bands = np.random.default_rng(0), np.linspace(0, 1, 150)
    amounts = rng.normal(size=(140, 4)) * [30, 10, 3, 0.1]
    peaks = np.exp(-np.square(bands - np.array([[0.2], [0.5], [0.8], [0.6]])) / 0.1)
    x, y = amounts @ peaks + rng.normal(0, 1e-3, (140, 150)), amounts[:, 3]
    [fitted] = MLP.fit([sample := sample_of(x, y, rows=np.arange(90))], settings())
    ridge = RidgeCV(np.geomspace(1e-5, 10, 7)).fit(x[:90], y[:90]).score(x[90:], y[90:])
    assert (
        r2_score(y[90:], fitted.predict(sample.data.features, np.arange(90, 140)))
        > ridge - 0.1
        > 0.8
    )


def test_greedy_weights_come_near_the_best_on_the_simplex():
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    models = y + rng.normal(size=(4, 500)) * np.array([[1], [1.5], [2], [20]])
    weights = greedy_weights(list(models), y)

    def loss(w):
        return np.mean(np.square(w @ models - y))

    whole = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(loss, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=whole)
    assert loss(weights) < 1.01 * best.fun
    assert (weights.sum(), weights[3]) == (pytest.approx(1), 0)


@pytest.mark.parametrize("factor", [0.6, 1.0, 1.7])
def test_the_temperature_undoes_overconfidence(factor):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 3))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = temperature(softmax(factor * logits, axis=1), y)
    assert found == pytest.approx(factor, rel=0.06)
    assert log_loss(y, softmax(factor * logits / found, axis=1)) < 1.002 * log_loss(
        y, softmax(logits, axis=1)
    )


def test_muon_keeps_the_singular_vectors_and_evens_their_values():
    matrices = np.random.default_rng(0).normal(size=(2, 12, 12)).astype(np.float32) + 4 * np.eye(
        12, dtype=np.float32
    )
    left, _, right = np.linalg.svd(matrices)
    found = (
        left.mT @ ops.convert_to_numpy(orthogonalised(ops.convert_to_tensor(matrices))) @ right.mT
    )
    values = np.diagonal(found, axis1=1, axis2=2)
    np.testing.assert_allclose(found, values[:, None] * np.eye(12), atol=1e-3)
    assert np.median(values) > 0.6 and values.max() < 1.25


@given(
    st.sampled_from(["group", "time"]), st.integers(2, 40), st.integers(0, 2), st.integers(0, 99)
)
def test_bags_hold_out_each_row_once_and_keep_units_whole(method, n_units, gap, seed):
    units = np.random.default_rng(seed).integers(n_units, size=120)
    keys = {"gap": gap} if method == "time" else {"column": "site"}
    pairs = Splitter(SplitSpec.parse({"method": method} | keys), units).bags(np.arange(100), seed)
    assert sorted(np.concatenate([held for _, held in pairs])) == list(range(100))
    for train, held in pairs:
        apart = np.abs(units[train][:, None] - units[held]).min()
        assert apart > (gap if method == "time" and n_units > 12 else 0)


def test_every_listed_setting_lies_in_the_searched_space():
    space = Space.parse(MLP.defaults({}), MLP.settings, "mlp")
    assert len({str(listed) for listed in MLP.portfolio()}) == len(MLP.portfolio()) >= 10
    for listed in MLP.portfolio():
        assert all(dimension.holds(listed[key]) for key, dimension in space.searched.items())
        assert (
            listed.items() - {(key, listed[key]) for key in space.searched} <= space.fixed.items()
        )
