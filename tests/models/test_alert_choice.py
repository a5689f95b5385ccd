from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import wearwire.api as ww
from tests.worker.rig import Rig, cut, save_model, vitals
from wearwire.models import model_file, training
from wearwire.models.alert_choice import WEAK, has_timeline
from wearwire.models.dataset import Dataset
from wearwire.models.methods import auto
from wearwire.wire.errors import DataError

ROLES = {"subject": "bed", "time": "t", "label": "ill"}


def ward(step=1.0, strength=1.0, beds=6, rows=800):
    rng, ticks = np.random.default_rng(0), np.tile(np.arange(rows), beds)
    bed = np.arange(beds).repeat(rows)
    ill = (ticks + rng.integers(200, size=beds)[bed]) % 200 >= 168
    pulse = rng.normal(size=len(ill)) + strength * ill
    return pl.DataFrame({"bed": bed, "t": ticks * step, "pulse": pulse, "ill": ill})


def trained(frame, **more):
    return ww.train(frame, "logistic", budget=1, time_unit="s", history=False, **ROLES, **more)


def test_the_policy_follows_the_time_scale_and_is_saved():
    fast, slow = (trained(ward(step)).fitted for step in (0.01, 10_000))
    assert fast.alerts.threshold == pytest.approx(slow.alerts.threshold, rel=0.1)
    for name in ("smoothing", "onset", "hold"):
        scaled = getattr(fast.alerts, name) * 1e6
        assert scaled == pytest.approx(getattr(slow.alerts, name), rel=0.1)
    assert fast.alerts.smoothing > 0
    again = model_file.loads(model_file.dumps(slow))
    assert (again.alerts, again.alert_options) == (slow.alerts, slow.alert_options)


def test_a_budget_is_kept_and_a_larger_one_catches_more():
    frame, chosen = ward(strength=0.6), []
    for budget, rate in (("0/h", 0), ("1/5min", 12)):
        model = trained(frame, false_alerts=budget).fitted
        chosen += [option for option in model.alert_options if option.policy == model.alerts]
        assert chosen[-1].false_alerts_an_hour <= rate == model.false_alerts
    assert chosen[0].caught < chosen[1].caught


def test_patients_whose_risks_run_high_or_low_are_alerted_alike():
    frame = ward(strength=4, beds=8).with_columns(pl.col("pulse") + (pl.col("bed") % 2 - 0.5) * 2)
    policy = (model := trained(frame).fitted).alerts
    risks = model.predict_proba(frame.select("pulse").to_numpy())[:, model.positive]
    columns, well = (
        (frame["t"].to_numpy(), risks, frame["bed"].to_numpy()),
        ~frame["ill"].to_numpy(),
    )

    def false_alerts(policy):
        rows, raised, *_ = replace(policy, smoothing=0, onset=0, hold=0).run(*columns)
        return well[rows[raised]].sum()

    assert false_alerts(policy) < 0.7 * false_alerts(replace(policy, settling=0))


@pytest.mark.parametrize(("beds", "rows"), [(3, 400), (300, 200)])
def test_between_separable_classes_the_threshold_is_far_from_both(beds, rows):
    frame = ward(strength=1000, beds=beds, rows=rows)
    model = trained(frame).fitted
    odds = logit(model.predict_proba(frame.select("pulse").to_numpy())[:, model.positive])
    well, ill = (np.median(odds[frame["ill"].to_numpy() == own]) for own in (False, True))
    assert 0.3 < (logit(model.alerts.threshold) - well) / (ill - well) < 0.7


def test_a_model_too_weak_to_alert_says_so():
    def weak(model):
        return any(note.startswith(WEAK) for note in model.notes)

    assert [weak(trained(ward(strength=s))) for s in (0, 1.5)] == [True, False]
    shuffled = ward().select("pulse", "ill").sample(fraction=1, shuffle=True, seed=0)
    assert [weak(ww.train(shuffled, method)) for method in ("majority", "logistic")] == [
        True,
        False,
    ]


def test_a_model_that_picks_the_right_patients_too_early_is_not_called_weak():
    frame = ward(strength=0, beds=60, rows=200).with_columns(affected=pl.col("bed") % 2 == 0)
    frame = frame.select(
        "bed",
        "t",
        pulse=pl.col("pulse") + 6 * pl.col("affected"),
        ill=pl.col("affected") & (pl.col("t") >= 180),
    )
    (note,) = (note for note in trained(frame).notes if note.startswith("Alerts"))
    assert not note.startswith(WEAK)
    assert "of the subjects with an episode" in note


def test_point_events_are_one_alert_while_they_keep_coming():
    t = np.arange(1000)
    ill = np.tile((t % 500 >= 300) & (t % 500 < 400) & (t % 7 == 0), 6)
    pulse = np.random.default_rng(0).normal(size=len(ill)) + 20 * ill
    frame = ward(rows=1000).with_columns(ill=ill, pulse=pulse)
    options = {"folds": 2, "budget": 1, "history": False, **ROLES}
    found = ww.evaluate(frame, "logistic", **options).to_dict()["methods"]["logistic"]["episodes"]
    assert [found[key] for key in ("episodes", "caught", "alerts")] == [12] * 3


def test_point_events_that_run_together_alert_again(tmp_path):
    t = np.arange(3000)
    lone = (t % 500 >= 300) & (t % 500 < 400) & (t % 7 == 0)
    save_model(tmp_path / "model", vitals(3000, ill=lone, seed=1))
    rig = Rig(f"sqlite:///{tmp_path}/store.db", tmp_path / "model")
    for seq, batch in enumerate(cut(vitals(60, ill=(t[:60] % 7 == 0) | (t[:60] >= 50)), 3)):
        rig.send([batch], first=seq)
    found = rig.sql("SELECT time >= 50, ended_at IS NULL FROM alerts ORDER BY id")
    assert (found, rig.status()["states"]["alert"]) == ([(0, 0), (1, 1)], 1)
    rig.store.engine.dispose()


def test_a_requirement_on_alerts_steers_the_policy_and_is_tested_on_held_out_subjects():
    frame, rule = ward(strength=0.6, beds=12), "false_alerts_per_subject_hour<=2"
    with pytest.raises(ww.RequirementMissed, match=r"share_caught>=0\.99") as missed:
        trained(frame, require=["share_caught>=0.99", "share_under_alert<=0.01"], tries=1)
    assert missed.value.model.training["held_out_share_caught"] < 0.99
    usual, calm = (
        trained(frame, require=rules).training
        for rules in ("false_alerts_per_subject_hour<=1000", rule)
    )
    rates = [own["held_out_false_alerts_per_subject_hour"] for own in (calm, usual)]
    assert rates[0] <= 2 < rates[1]
    with pytest.raises(DataError, match="readings over time"):
        ww.train("breast-cancer", "logistic", require=rule)


def test_unrelated_rows_are_cases_even_with_a_date():
    data = Dataset.of(ww.load(ward(), history=False, **ROLES).labelled())
    rng = np.random.default_rng(0)
    rows = replace(data.take(rng.permutation(len(data))), subjects=None, seconds=None)
    dates = np.arange(len(data)) // 100 * 86400.0, rng.exponential(600, len(data)).cumsum()
    assert not any(has_timeline(replace(rows, seconds=times)) for times in (None, *dates))
    assert has_timeline(data)
    assert has_timeline(replace(data, subjects=None, seconds=dates[1]))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"false_alerts": "often"}, "a rate such as 1/h"),
        ({"false_alerts": "1/h"}, "readings over time"),
        ({"false_alerts": "1/h", "sensitivity": 0.9}, "cannot go with --sensitivity"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused(more, message):
    with pytest.raises(DataError, match=message):
        ww.evaluate("breast-cancer", "logistic", **more)


def test_evaluate_gives_intervals_and_a_curve():
    options = {"folds": 2, "budget": 1, "history": False, **ROLES}
    result = ww.evaluate(ward(strength=0.6, beds=4, rows=1000), "logistic", **options)
    found = result.to_dict()["methods"]["logistic"]["episodes"]
    for name in ("share_caught", "false_alerts_per_subject_hour", "median_delay_seconds"):
        low, high = found["intervals"][name]
        assert low <= found[name] <= high != low
    first, *_, last = found["curve"]
    assert first["share_caught"] < last["share_caught"]
    assert first["false_alerts_per_subject_hour"] < last["false_alerts_per_subject_hour"]
    assert "false a subject-hour" in result.to_text()


def test_auto_samples_whole_subjects_of_a_long_timeline(monkeypatch):
    monkeypatch.setattr(auto, "FIT_LIMIT", (2000, 10**9))
    monkeypatch.setattr(auto, "FOLD_LIMIT", (2000, 10**9))
    data = Dataset.of(ww.load(ward(beds=120, rows=150), history=False, **ROLES).labelled())
    scored = ~np.isnan(training.fit(training.plan(data, "auto", budget=1)).held_out[:, 0])
    assert set(np.bincount(data.subjects, scored)) == {0, 150}
