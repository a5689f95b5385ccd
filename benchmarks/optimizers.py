"""Each search beside random search at its default budget: `python -m benchmarks.optimizers`.

A cell counts the seeds, of 20, on which the optimiser found the lower value. Each seed moves the
optimum. The optimisers were designed on the sphere, an ellipsoid and Rosenbrock's function, with
other seeds; the remaining functions had no part in that.
"""

from collections.abc import Callable

import numpy as np

from wearwire.models.methods import bfo_cnn_gru, ensvm, mrmr_mcs_svm, os_elm, sos_kelm
from wearwire.optimize import (
    BacterialForaging,
    CuckooSearch,
    Linear,
    Optimizer,
    RandomSearch,
    Space,
    SymbioticOrganisms,
    minimize,
)

Function = Callable[[np.ndarray], float]
SEEDS = range(7000, 7020)

# The optimiser, the budget, and the number of settings that the method searches.
SEARCHES = {
    "`bfo-cnn-gru`": (BacterialForaging(), bfo_cnn_gru.BUDGET, 4),
    "`sos-kelm`": (SymbioticOrganisms(), sos_kelm.BUDGET, 2),
    "`mrmr-mcs-svm`": (CuckooSearch(), mrmr_mcs_svm.BUDGET, 4),
    "its plain cuckoo search": (CuckooSearch(modified=False), mrmr_mcs_svm.BUDGET, 4),
    "`ensvm`": (CuckooSearch(), ensvm.TUNING.budget, 2),
    "`os-elm`": (BacterialForaging(), os_elm.TUNING.budget, 1),
}


def rosenbrock(x: np.ndarray) -> float:
    return (100 * (x[1:] + 1 - (x[:-1] + 1) ** 2) ** 2).sum() + (x[: max(len(x) - 1, 1)] ** 2).sum()


def ackley(x: np.ndarray) -> float:
    return -20 * np.exp(-0.2 * np.sqrt((x**2).mean())) - np.exp(np.cos(2 * np.pi * x).mean())


def griewank(x: np.ndarray) -> float:
    return (x**2).sum() / 4000 - np.cos(x / np.sqrt(np.arange(len(x)) + 1)).prod()


def zakharov(x: np.ndarray) -> float:
    slope = x @ (np.arange(len(x)) + 1) / 2
    return (x**2).sum() + slope**2 + slope**4


# Each with half the width of its customary range.
FUNCTIONS: dict[str, tuple[Function, float]] = {
    "sphere": (lambda x: (x**2).sum(), 5.12),
    "Rosenbrock": (rosenbrock, 2.048),
    "Ackley": (ackley, 32.768),
    "Griewank": (griewank, 600),
    "Schwefel 1.2": (lambda x: (x.cumsum() ** 2).sum(), 100),
    "Zakharov": (zakharov, 5),
    "Rastrigin": (lambda x: (x**2 - 10 * np.cos(2 * np.pi * x)).sum(), 5.12),
}


def lowest(name: str, optimizer: Optimizer, budget: int, dimensions: int, seed: int) -> float:
    function, reach = FUNCTIONS[name]
    space = Space({f"x{axis}": Linear(-reach, reach) for axis in range(dimensions)})
    shift = np.random.default_rng([seed, 1]).uniform(-0.75, 0.75, dimensions) * reach

    def losses(batch: list[dict[str, float]]) -> list[float]:
        return [function(np.array(list(settings.values())) - shift) for settings in batch]

    return minimize(losses, space, optimizer, budget, seed).loss


def wins(name: str, optimizer: Optimizer, *size: int) -> int:
    return sum(
        lowest(name, optimizer, *size, seed) < lowest(name, RandomSearch(), *size, seed)
        for seed in SEEDS
    )


def main() -> None:
    print(f"| search | budget | axes | {' | '.join(FUNCTIONS)} |")
    print("| --- " * (len(FUNCTIONS) + 3) + "|")
    for method, (optimizer, budget, axes) in SEARCHES.items():
        cells = [budget, axes, *(wins(name, optimizer, budget, axes) for name in FUNCTIONS)]
        print(f"| {method} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
