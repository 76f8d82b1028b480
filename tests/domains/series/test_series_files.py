"""Steps, gaps, doubled hours and clock changes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlp_research import UserError
from mlp_research.domains.series.clock import Clock

VALUES = np.random.default_rng(0).normal(10, 1, 6000).round(3)


def history(made):
    return made.tasks[0].problem.dataset(np.arange(30)).past.history


def flows(made):
    return history(made).values["flow"].to_numpy()[:-1]  # It runs on for a horizon.


@pytest.mark.parametrize(
    ("step", "spelling", "words"),
    [
        ("15min", "%d.%m.%Y %H:%M", "15 minutes"),
        ("h", "%Y%m%d%H", "1 hour"),
        ("6h", "%Y-%m-%dT%H:%M:%SZ", "6 hours"),
        ("D", "%Y%m%d", "1 day"),
        ("D", "%m/%d/%Y", "1 day"),
        ("B", "%d %b %Y", "1 weekday"),
        ("W", "%Y-%m-%d", "1 week"),
        ("W-MON", "%G-W%V", "1 week"),
        ("28D", "%Y-%m-%d", "4 weeks"),
        ("MS", "%Y%m", "1 month"),
        ("MS", "%b %Y", "1 month"),
        ("ME", "%Y-%m-%d", "1 month"),
        ("QE", "%Y-%m-%d", "3 months"),
        ("YS", "%Y", "1 year"),
        ("YE", "%Y-%m-%d", "1 year"),
    ],
)
def test_the_step_is_inferred_across_gaps_in_any_order(plan, step, spelling, words):
    times = pd.date_range("1951-01-20", periods=80, freq=step)
    frame = pd.DataFrame({"when": times.strftime(spelling), "flow": VALUES[:80]})
    made = plan(frame.drop(index=[7, 8, 30]).sample(frac=1, random_state=0), time="when")
    assert history(made).clock.words() == words
    expected = np.where(np.isin(np.arange(80), [7, 8, 30]), np.nan, VALUES[:80])
    np.testing.assert_array_equal(flows(made), expected)


HOURS = pd.Series(pd.date_range("2019-12-29", periods=100, freq="h")).dt
MONTHS = pd.Series(pd.date_range("2000-01-01", periods=100, freq="MS")).dt
QUARTERS = pd.Series(pd.date_range("2000-01-01", periods=100, freq="QS")).dt


@pytest.mark.parametrize(
    ("times", "columns", "is_named"),
    [
        (HOURS, {part: getattr(HOURS, part) for part in ("year", "month", "day", "hour")}, False),
        (HOURS, {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H:%M")}, False),
        (HOURS, {"yr": HOURS.year, "doy": HOURS.day_of_year, "hhmm": 100 * HOURS.hour}, True),
        (HOURS, {"time": (43828 + np.arange(100) / 24).round(6)}, False),
        (MONTHS, {"Year": MONTHS.year, "Month": MONTHS.month_name()}, False),
        (MONTHS, {"time": (MONTHS.year + (MONTHS.month - 1) / 12).round(3)}, False),
        (QUARTERS, {"period": QUARTERS.to_period("Q").astype("str")}, True),
        (QUARTERS, {"year": QUARTERS.year, "quarter": QUARTERS.quarter}, True),
    ],
)
def test_times_in_several_columns_or_as_fractions(plan, times, columns, is_named):
    frame = pd.DataFrame(columns | {"flow": VALUES[:100]})
    found = history(plan(frame, time=list(columns) if is_named else []))
    spelling = "%Y-%m-%d %H"
    assert (
        found.clock.times(found.steps[:100]).dt.strftime(spelling).equals(times.strftime(spelling))
    )


@pytest.mark.parametrize("zone", ["Europe/Madrid", "America/Chicago", "Australia/Adelaide"])
@pytest.mark.parametrize("form", ["local", "descending", "offsets"])
def test_clock_changes_lose_no_hour(plan, zone, form):
    times = pd.date_range("2021-03-05", periods=6000, freq="h", tz=zone)
    texts = times.strftime("%Y-%m-%d %H:%M" + ("%z" if form == "offsets" else ""))
    frame = pd.DataFrame({"time": texts, "flow": VALUES})
    found = history(made := plan(frame[::-1] if form == "descending" else frame))
    np.testing.assert_array_equal(flows(made), VALUES)
    assert (found.clock.times(found.steps[:-1]) == times.tz_localize(None)).all()


def test_a_doubled_night_hour_of_no_known_zone_keeps_its_first_row(plan):
    frame = pd.DataFrame({"time": pd.date_range("2021-06-01", periods=100, freq="h")})
    frame["flow"] = VALUES[:100]
    made = plan(pd.concat([frame, frame[26:27].assign(flow=0.0)]))
    np.testing.assert_array_equal(flows(made), VALUES[:100])
    assert "1 row had the time of another" in " ".join(made.tasks[0].problem.info.remarks)


def test_repeated_rows_and_wandering_times_change_nothing(plan, river):
    wander = pd.to_timedelta(np.random.default_rng(0).integers(420, 600, len(river)), "min")
    messy = pd.concat([river, river[5:9], river[20:21].assign(flow=np.nan)])
    messy["date"] += wander[messy.index]
    np.testing.assert_array_equal(flows(plan(messy)), river["flow"])


def test_rows_of_one_time_that_disagree_need_a_decision(plan, river):
    revised = pd.concat([river, river[5:6].assign(flow=99.0)])
    with pytest.raises(UserError, match=r"2014-01-06, in data rows 6 and 701.*data\.duplicates"):
        plan(revised)
    assert flows(plan(revised, duplicates="last"))[5] == 99
    two = pd.concat([river.assign(gauge="a"), river.assign(gauge="b", flow=2 * river["flow"])])
    with pytest.raises(UserError, match=r'data\.group = "gauge"'):
        plan(two)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda f: f.assign(date=f["date"].mask(f.index == 3)), {}, "without its time"),
        (lambda f: f.drop(columns="date"), {}, "Name its time in data.time"),
        (lambda f: f.assign(sent=f["date"]), {}, "several columns of dates"),
        (lambda f: f[:20], {}, "Use a longer series"),
        (lambda f: f, {"known": "flow"}, "in both data.target and data.known"),
        (lambda f: f, {"split": {"method": "kfold"}}, 'must be "time"'),
        (lambda f: f, {"split": {"test_from": "2020-01-01"}}, "and 0 to test"),
        (lambda f: f, {"split": {"test_from": "soon"}}, "must be a date"),
        (
            lambda f: f.assign(date=f["date"][0] + pd.to_timedelta(np.cumsum(f["rain"] + 1), "h")),
            {},
            "lies between the steps",
        ),
        (
            lambda f: f.assign(date=pd.date_range("2014", periods=700, freq="min")).replace(
                {"date": {pd.Timestamp("2014"): pd.Timestamp("1914")}}
            ),
            {},
            "Look for a mistyped time",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(plan, river, change, keys, message):
    with pytest.raises(UserError, match=message):
        plan(change(river), **keys)


@given(
    st.sampled_from(["10min", "h", "3h", "D", "B", "W", "MS", "ME", "QS", "YS"]),
    st.datetimes(pd.Timestamp("1850").to_pydatetime(), pd.Timestamp("2050").to_pydatetime()),
    st.sets(st.integers(1, 58), max_size=12),
)
def test_a_clock_continues_as_pandas_does(step, start, gaps):
    times = pd.Series(pd.date_range(start.date(), periods=90, freq=step))
    seen = times[:60].drop(list(gaps))
    clock = Clock.fit(seen, np.zeros(len(seen), np.intp), None)
    first = clock.locate(times[:1])[0][0]
    assert (clock.times(first + np.arange(90)) == times).all()
