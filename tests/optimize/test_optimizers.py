import math

import numpy as np
import pytest

from wearwire.models.methods import bfo_cnn_gru, ensvm, mrmr_mcs_svm, os_elm, sos_kelm
from wearwire.optimize import (
    BacterialForaging,
    Choice,
    CuckooSearch,
    Integer,
    Linear,
    Log,
    RandomSearch,
    Space,
    SymbioticOrganisms,
    minimize,
)

GUIDED = {
    "foraging": BacterialForaging,
    "swarming": lambda **options: BacterialForaging(swarming=True, **options),
    "fixed-step": lambda **options: BacterialForaging(adaptive=False, step=0.1, **options),
    "symbiosis": SymbioticOrganisms,
    "cuckoo": CuckooSearch,
    "plain-cuckoo": lambda **options: CuckooSearch(modified=False, **options),
}
DEFAULTS = {
    "bfo-cnn-gru": (BacterialForaging(), bfo_cnn_gru.BUDGET, "tumble swim dispersal"),
    "sos-kelm": (SymbioticOrganisms(), sos_kelm.BUDGET, "mutualism commensalism parasitism"),
    "mrmr-mcs-svm": (CuckooSearch(), mrmr_mcs_svm.BUDGET, "crossover flight abandonment"),
    "plain": (CuckooSearch(modified=False), mrmr_mcs_svm.BUDGET, "flight abandonment"),
    "ensvm": (CuckooSearch(), ensvm.TUNING.budget, "crossover flight abandonment"),
}
each_guided = pytest.mark.parametrize("make", GUIDED.values(), ids=GUIDED)
each_optimizer = pytest.mark.parametrize(
    "make", [*GUIDED.values(), RandomSearch], ids=[*GUIDED, "random"]
)


def cube(dimensions):
    return Space({f"x{i}": Linear(-2, 2) for i in range(dimensions)})


def points(batch):
    return np.array([list(settings.values()) for settings in batch])


def sphere(x):
    return (x**2).sum(axis=1)


def rosenbrock(x):
    x = x + 1
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def ackley(x):
    spread, ripple = np.sqrt((x**2).mean(axis=1)), np.cos(2 * np.pi * x).mean(axis=1)
    return 20 - 20 * np.exp(-0.2 * 8 * spread) + np.e - np.exp(ripple)


def shifted_losses(function, optimizer, budget=100, dimensions=5):
    """Each seed moves the optimum, so that a liking for the middle or a corner gains nothing."""

    def best(seed):
        shift = np.random.default_rng(1000 + seed).uniform(-1.5, 1.5, dimensions)
        space = cube(dimensions)
        return minimize(lambda b: function(points(b) - shift), space, optimizer, budget, seed).loss

    return np.array([best(seed) for seed in range(20)])


@each_guided
def test_beats_random_search_at_an_equal_budget(make):
    assert (shifted_losses(sphere, make()) < shifted_losses(sphere, RandomSearch())).sum() >= 15


@pytest.mark.parametrize("function", [sphere, rosenbrock, ackley])
@pytest.mark.parametrize(("optimizer", "budget", "phases"), DEFAULTS.values(), ids=DEFAULTS)
def test_beats_random_search_at_a_methods_default_budget(optimizer, budget, phases, function):
    guided, blind = (shifted_losses(function, each, budget) for each in (optimizer, RandomSearch()))
    assert (guided < blind).sum() >= 15  # a sign test at 5%


@pytest.mark.parametrize(("optimizer", "budget", "phases"), DEFAULTS.values(), ids=DEFAULTS)
@pytest.mark.parametrize("dimensions", [2, 5])
def test_every_phase_makes_a_trial_at_a_methods_default_budget(
    optimizer, budget, phases, dimensions
):
    for seed in range(5):
        result = minimize(
            lambda b: sphere(points(b) - 1), cube(dimensions), optimizer, budget, seed
        )
        assert {trial["phase"] for trial in result.history} == {"start", *phases.split()}


@pytest.mark.parametrize(
    ("budget", "dimensions"), [(bfo_cnn_gru.BUDGET, 4), (os_elm.TUNING.budget, 1)]
)
@pytest.mark.parametrize("without", [{"lifetime": 99}, {"dispersal": 0}, {"swims": 0}])
def test_each_phase_of_foraging_changes_what_is_tried(budget, dimensions, without):
    def tried(**settings):
        optimizer = BacterialForaging(**settings)
        result = minimize(lambda b: sphere(points(b) - 1), cube(dimensions), optimizer, budget, 0)
        return [trial["settings"] for trial in result.history]

    # With so long a life nothing is dispersed either, so reproduction is compared without that.
    base = {"dispersal": 0} if "lifetime" in without else {}
    assert tried(**base) != tried(**base | without)


@each_optimizer
@pytest.mark.parametrize("population", [None, 2, 3, 7])
@pytest.mark.parametrize("budget", [1, 5, 101])
def test_stops_at_its_exact_budget_and_repeats_by_seed(make, population, budget):
    def tried(seed):
        seen = []

        def objective(batch):
            seen.extend(batch)
            return sphere(points(batch) - 0.7)

        result = minimize(objective, cube(3), make(population=population), budget, seed)
        assert [trial["settings"] for trial in result.history] == seen
        assert result.loss == sphere(points(seen) - 0.7).min()
        return points(seen)

    first = tried(0)
    assert len(first) == len(np.unique(first, axis=0)) == budget
    assert (abs(first) <= 2).all()
    assert np.array_equal(first, tried(0))
    assert budget == 1 or not np.array_equal(first, tried(1))


@each_guided
@pytest.mark.parametrize("corner", [(-2, -2), (2, 2), (-2, 2)])
def test_finds_an_optimum_on_the_bounds(make, corner):
    result = minimize(lambda batch: sphere(points(batch) - corner), cube(2), make(), 300, 0)
    assert result.loss < 0.01


@each_optimizer
def test_survives_an_objective_that_raises_or_gives_nan(make):
    def objective(batch):
        x = points(batch)
        if (x[:, 0] > 1).any():
            raise ArithmeticError("too far")
        return np.where(x[:, 1] > 1, np.nan, sphere(x + 0.5))

    result = minimize(objective, cube(2), make(), 200, 0)
    assert len(result.history) == 200
    assert result.loss < 0.1
    for trial in result.history:
        x0, x1 = trial["settings"].values()
        assert (trial["loss"] is None) == (x0 > 1 or x1 > 1)
        assert ("too far" in trial.get("error", "")) == (x0 > 1)


@each_optimizer
def test_ends_when_nothing_can_be_scored(make):
    result = minimize(lambda batch: [math.nan] * len(batch), cube(2), make(), 60, 0)
    assert (result.loss, len(result.history)) == (math.inf, 60)


@each_optimizer
def test_a_small_space_is_tried_once_over(make):
    space = Space({"n": Integer(1, 4), "kind": Choice("a", "b", "b"), "fixed": Log(3, 3)})
    result = minimize(lambda batch: [s["n"] + (s["kind"] == "a") for s in batch], space, make(), 99)
    assert len(result.history) == 8
    assert result.best == {"n": 1, "kind": "b", "fixed": 3}


def test_progress_counts_up_to_the_budget():
    calls = []
    optimizer = RandomSearch(population=4)
    minimize(lambda b: sphere(points(b)), cube(2), optimizer, 10, 0, lambda *c: calls.append(c))
    assert calls == [(4, 10), (8, 10), (10, 10)]


def test_a_cell_swims_on_while_it_gains_and_no_further_than_allowed():
    run = BacterialForaging(2, step=0.01, swims=2, lifetime=9, adaptive=False).start(3, 99, seed=0)
    path = []
    for loss in range(5, 0, -1):
        path.append(run.ask()[0])
        run.tell([loss, 0])
    tumble, swim, last_swim, next_tumble = np.diff(path, axis=0)
    assert np.allclose([swim, last_swim], tumble)
    assert not np.allclose(next_tumble, tumble)


def test_the_healthier_half_divides_and_then_all_but_the_best_can_be_dispersed():
    def after_one_life(dispersal):
        run = BacterialForaging(4, 1e-6, lifetime=1, generations=1, dispersal=dispersal)
        run = run.start(2, 99, seed=0)
        cells = run.ask()
        run.tell([4, 1, 3, 2])
        run.tell([4, 1, 3, 2])
        return cells, run.ask()

    cells, children = after_one_life(dispersal=0)
    assert np.allclose(children, cells[[1, 3, 1, 3]], atol=1e-5)
    cells, dispersed = after_one_life(dispersal=1)
    assert np.allclose(dispersed[0], cells[1], atol=1e-5)
    assert not np.isclose(dispersed[1:, None], cells, atol=1e-5).any()


def test_swarming_changes_the_path():
    swarming, alone = (BacterialForaging(swarming=on) for on in (True, False))
    assert (shifted_losses(sphere, swarming, 40) != shifted_losses(sphere, alone, 40)).any()


def test_axes_reach_both_ends():
    space = Space({"a": Linear(-1, 3), "b": Log(1e-3, 10), "c": Integer(2, 5), "d": Choice(7, 8)})
    assert list(space.decode([0] * 4).values()) == [-1, 1e-3, 2, 7]
    assert list(space.decode([1] * 4).values()) == [3, 10, 5, 8]
    assert list(space.decode([0.5] * 4).values()) == pytest.approx([1, 0.1, 4, 8])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Linear(2, 1), "lower one first"),
        (lambda: Log(0, 1), "above zero"),
        (Choice, "at least one"),
        (lambda: Space({"C": [1, 2]}), "C must be"),
        (lambda: SymbioticOrganisms(population=1), "at least 2"),
        (lambda: BacterialForaging(lifetime=0), "above 0"),
        (lambda: minimize(sphere, cube(1), RandomSearch(), 0), "budget"),
        (lambda: RandomSearch(3).start(2, 10).tell([1.0]), "3 points"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
