import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.alerts import changes_one_by_one
from wearwire.inference.alerts import STATE, AlertPolicy, Timeline
from wearwire.models.episodes import Alerts, Episodes
from wearwire.wire.time_units import hourly

DURATIONS = st.sampled_from([0, 0.3, 2, 7])


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), DURATIONS, DURATIONS, DURATIONS, st.integers(1, 200), st.booleans())
def test_any_chunks_give_the_alerts_of_a_plain_loop(seed, smoothing, onset, hold, chunk, timed):
    rng, rows = np.random.default_rng(seed), 200
    rest = {"usual_risk": 0.02, "settling": seed % 3, "sustained": seed % 4}
    policy = AlertPolicy(0.5, smoothing, onset, hold, timed, **rest)
    subjects = rng.integers(3, size=rows)
    seconds = 1.8e9 + rng.choice([0, 0.1, 1 / 3, 1, -2, 50], rows).cumsum()
    risks = rng.choice([0, 0.1, 0.3, 0.5, 0.7, 1], rows // 10).repeat(10)
    risks[rng.random(rows) < 0.1] = np.nan
    states, found = np.zeros(3, STATE), []
    for start in range(0, rows, chunk):
        part = slice(start, start + chunk)
        at, raised, states, _ = policy.run(seconds[part], risks[part], subjects[part], states)
        found += zip((at + start).tolist(), raised.tolist(), strict=True)
        states = np.frombuffer(states.tobytes(), STATE)
    assert found == changes_one_by_one(policy, seconds, risks, subjects)


@pytest.mark.parametrize("rate", [1 / 3600, 1, 360])
def test_an_alert_stays_open_through_no_risk_and_a_gap(rate):
    risks = np.array([1] * 3 + [math.nan] * 50 + [0] * 8)
    seconds = (np.arange(61) + 1000 * (np.arange(61) > 52)) / rate
    changes = AlertPolicy(0.5, hold=4.5 / rate).run(seconds, risks)
    assert (changes.rows.tolist(), changes.raised.tolist()) == ([0, 58], [True, False])


@pytest.mark.parametrize(
    ("baseline", "then", "alerted"),
    [(0.05, 0.45, False), (0.001, 0.3, True), (1e-9, 0.19, False), (0.4, 0.6, False)],
)
def test_the_threshold_follows_a_subjects_baseline_within_bounds(baseline, then, alerted):
    policy = AlertPolicy(0.5, usual_risk=0.05, settling=10)
    assert policy.run(None, np.repeat([baseline, then], [200, 5])).raised.any() == alerted


@pytest.mark.parametrize("baseline", [0.001, 0.05, 0.49])
def test_a_risk_that_stays_at_the_threshold_never_comes_to_look_usual(baseline):
    policy = AlertPolicy(0.5, usual_risk=0.05, settling=1)
    assert policy.run(None, np.repeat([baseline, 0.51], [200, 3000])).raised.tolist() == [True]


def test_each_case_is_an_alert_of_its_own():
    changes = AlertPolicy(0.5, cases=True).run(None, np.array([0.9, 0.9, math.nan, 0.1, 0.5]))
    assert (changes.rows.tolist(), changes.states["open"].any()) == ([0, 1, 4], False)


def measured(*subjects, horizon=None):
    """Each subject is labels, of `#`, `.` and a space for none, and alerts, of `A` then `a`."""
    labels, marks = (np.array(list("".join(part))) for part in zip(*subjects, strict=True))
    starts = np.cumsum([0, *(len(own) for own, _ in subjects)])[:-1]
    raised = np.flatnonzero(marks == "A")
    over = np.append(np.flatnonzero(marks != "a"), len(marks))
    codes = np.select([labels == "#", labels == "."], [1, 0], -1)
    episodes = Episodes(Timeline(len(labels), None, starts), codes, horizon)
    return episodes.measure(Alerts(raised, over[over.searchsorted(raised, "right")]))


@pytest.mark.parametrize(
    ("labels", "alerts", "caught", "false"),
    [
        ("......###..", ".......Aa..", 1, 0),
        ("......###..", "...Aa......", 1, 0),
        ("......###..", "..Aaaaaaaaa", 0, 1),
        ("..###......", "Aaaaaaaaaaa", 0, 1),
        ("###........", "Aaaaaaaaaaa", 1, 0),
        ("......###..", ".........A.", 0, 1),
        ("   ...###..", ".A.....A...", 1, 1),
        (".###.###...", "...Aaaa....", 1, 0),
        (".##...##...", "..Aaaaa....", 1, 0),
        (".#####.....", ".A..A......", 1, 0),
    ],
)
def test_what_is_caught_and_what_is_false(labels, alerts, caught, false):
    found = measured((labels, alerts))
    assert (found["caught"], found["false_alerts"]) == (caught, false)


@pytest.mark.parametrize(
    ("labels", "episodes"),
    [
        (["##..##.##"], 1),
        (["##...##.##"], 2),
        (["#.#.#..#"], 2),
        (["#" * 30 + "." * 11 + "#" * 30], 2),
        (["..##" + " " * 10 + "##.."], 2),
        ([".##", "##."], 2),
    ],
)
def test_an_episode_goes_on_through_a_brief_lull_only(labels, episodes):
    assert measured(*((own, "." * len(own)) for own in labels))["episodes"] == episodes


def test_an_alert_serves_the_next_episode_only_if_it_is_still_open():
    caught = (measured((".#..#.", alerts), horizon=3)["caught"] for alerts in (".Aaaa.", ".Aa..."))
    assert list(caught) == [2, 1]


def test_subjects_alerted_and_the_lead_within_a_horizon():
    subjects = [
        (".......##", "..Aaaaaaa"),
        ("#.......#", "........."),
        (".........", "........A"),
        *[("...", "...")] * 3,
    ]
    found = measured(*subjects, horizon=6)
    assert [found[key] for key in ("episodes", "caught", "median_lead_seconds")] == [3, 1, 5]
    assert (found["affected_alerted"], found["unaffected_alerted"]) == (0.5, 0.25)
    assert found["false_alerts_per_subject_hour"] == pytest.approx(3600 / 30)
    assert found["share_under_alert"] == 8 / 36
    assert measured(*subjects)["caught"] == 0


def test_rates_as_users_write_them():
    rates = {"1/h": 1, "12 / d": 0.5, "1/8h": 0.125, "0.5": 0.5, "1/min": 60, "0/h": 0}
    assert {text: hourly(text) for text in rates} == rates
    assert {hourly(text) for text in ("", "-1/h", "1/", "1/0h", "nan", "1/week", "/h")} == {None}


def test_a_clock_that_counts_days_still_outlasts_the_onset():
    policy, days = AlertPolicy(0.5, onset=4, hold=20, step=1), np.arange(100) / 86_400
    changes = policy.run(days, np.full(100, 0.99))
    assert (changes.rows.tolist(), changes.raised.tolist()) == ([64], [True])
