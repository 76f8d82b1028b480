"""How much changes: the calibration interval, allowed transitions, trends and partial demands."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mlp_research import UserError
from mlp_research.domains.land_use import markov
from mlp_research.domains.land_use.intervals import calibration_years
from mlp_research.plan import make_plan
from mlp_research.protocol.evaluation import Fit

CODES = [1, 2, 5, 9]


def sizes(land):
    return np.array([np.count_nonzero(land == code) for code in CODES])


def net(stage):
    flows = sum(step.flows for step in stage.steps)
    return flows.sum(axis=0) - flows.sum(axis=1)


@pytest.fixture
def noisy(valley):
    """With a fourth map three years on, in which nothing has changed but 4% of cells are wrong."""
    rng, land = np.random.default_rng(1), valley.maps[2020]
    is_wrong = (rng.random(land.shape) < 0.04) & (land > 0)
    valley.maps[2023] = np.where(is_wrong, rng.choice(CODES, land.shape), land).astype("uint8")
    return valley


@pytest.mark.parametrize(
    ("years", "first"),
    [
        ([2000, 2010, 2020], 2010),
        ([1985, 1991, 1999], 1991),
        ([2000, 2010, 2020, 2023], 2010),
        ([1980, 2000, 2010], 1980),
        (list(range(2010, 2024)), 2015),
        ([2020, 2021], 2020),
    ],
)
def test_a_short_interval_is_joined_to_those_before(years, first):
    assert calibration_years(years) == (first, years[-1])


def test_a_late_noisy_map_does_not_take_over_the_projection(noisy):
    usual, short = (
        noisy.load(project_to=2050, calibration=years) for years in (None, [2020, 2023])
    )
    assert "The projection is calibrated on 2010 to 2023" in " ".join(usual.info.notes)
    lakes = [net(problem.setting.projection)[3] for problem in (usual, short)]
    assert lakes[0] < lakes[1] / 3
    assert all(step.end % 1 == 0 for step in usual.setting.projection.steps)
    # A calibration that ends with the validation map would give that away.
    assert short.setting.validation.calibration.years == (2010, 2020)


def test_change_that_is_undone_and_a_rate_that_jumps_are_noted(valley):
    assert "changed back" not in valley.notes() and "jumps" not in valley.notes()
    valley.maps[2020] = valley.maps[2022] = valley.maps[2000]
    assert "100% of the first change" in (notes := valley.notes())
    assert "The rate of change jumps" in notes


def test_only_listed_transitions_are_made(noisy, project):
    allowed = {"Forest": ["Farm"], 2: "Town"}
    problem = noisy.load(transitions=allowed, project_to=2036, step=20)
    before, after = noisy.maps[2023], project(problem, "random")[2036]
    assert set(zip(before[before != after], after[before != after], strict=True)) == {
        (1, 2),
        (2, 5),
    }
    demand = noisy.table("demand.csv", "year,Water\n2030,20\n")
    with pytest.raises(UserError, match="does not allow"):
        noisy.load(transitions=allowed, demand=demand, demand_unit="percent")


def test_a_projection_starts_from_the_last_map_whatever_it_is_calibrated_on(valley, project):
    land = project(valley.load(calibration=[2000, 2010]), "random")[2030]
    assert (land[valley.maps[2020] == 5] == 5).all()


def test_the_amount_can_follow_the_whole_record_or_its_trend(valley):
    by_year = {year: sizes(land) for year, land in valley.maps.items()}
    setting = valley.load(quantity="trend", project_to=2030).setting
    assert net(setting.projection) == pytest.approx((by_year[2020] - by_year[2000]) / 2, abs=1.5)
    assert net(setting.validation) == pytest.approx(by_year[2010] - by_year[2000], abs=1.5)
    stays = by_year[2020][0] / by_year[2000][0]
    lost = net(valley.load(quantity="all", project_to=2040).setting.projection)[0]
    assert lost == pytest.approx(by_year[2020][0] * (stays - 1), rel=0.01)


def test_a_demand_for_one_class_and_for_the_validation_year(valley):
    towns = {year: sizes(land)[2] for year, land in valley.maps.items()}
    text = f"year,Town\n2020,{0.09 * towns[2020]}\n2030,{0.09 * (towns[2020] + 900)}\n"
    problem = valley.load(demand=valley.table("town.csv", text), demand_unit="hectares")
    assert net(problem.setting.validation)[2] == towns[2020] - towns[2010]
    forest, _, town, water = net(problem.setting.projection)
    assert (town, water) == (900, 0) and forest < 0
    splitter = problem.splitter(None)
    words = problem.evaluator.in_words(splitter, problem.evaluator.folds(splitter, 0))
    assert "amounts that were given" in words


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_a_partial_demand_is_completed_to_the_whole_map(seed, share):
    rng = np.random.default_rng(seed)
    cells, matrix = rng.integers(1, 500, 4), rng.dirichlet(np.ones(4) / 2, 4)
    wanted = np.array([np.nan, int(share * cells.sum()), np.nan, np.nan])
    found = markov.completed(matrix, cells, wanted)
    assert (found.sum(), found[1]) == (cells.sum(), wanted[1]) and found.min() >= 0


def test_neighbours_builds_where_the_window_is_most_built(valley, project):
    before, after = valley.maps[2020], project(valley.load(), "neighbours")[2030]
    counts = [
        ndimage.convolve(1.0 * c, np.ones((7, 7)), mode="constant")
        for c in (before == 5, before > 0)
    ]
    share = counts[0] / np.maximum(counts[1], 1)
    is_farm = before == 2
    assert share[is_farm & (after == 5)].min() >= share[is_farm & (after == 2)].max() - 1e-6


def test_with_the_true_amounts_only_the_place_is_judged(valley, fit):
    def scores(problem):
        return problem.evaluator._validate(Fit(fit(problem, "neighbours"), 0, iter([]))).scores

    row = ",".join(map(str, sizes(valley.maps[2020])))
    demand = valley.table("true.csv", f"year,Forest,Farm,Town,Water\n2020,{row}\n")
    usual, given = scores(valley.load()), scores(valley.load(demand=demand))
    assert given["quantity_disagreement"] == 0 < usual["quantity_disagreement"]
    assert usual["figure_of_merit_true_amounts"] == pytest.approx(
        given["figure_of_merit"], abs=0.01
    )


def test_the_figure_of_merit_can_be_tuned_for(valley):
    study = {"name": "valley", "data": valley.data(), "metric": "figure_of_merit"}
    assert make_plan(study, valley.folder).tasks[0].metric.name == "figure_of_merit"
    with pytest.raises(UserError, match="does not suit"):
        make_plan(study | {"metric": "kappa_no"}, valley.folder)
