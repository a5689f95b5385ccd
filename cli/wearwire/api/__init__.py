"""wearwire's workflows as functions. The commands of the same names call these, and print.

>>> import wearwire.api as ww
>>> data = ww.load("breast-cancer")
>>> ww.inspect(data).to_dict()["classes"]
{'benign': 357, 'malignant': 212}

A name's module is imported when the name is first used, so the edge install can use those that
need no scikit-learn: `load`, `inspect`, `compress`, `tradeoff` and `load_model`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wearwire.api.checks import missing_extra

if TYPE_CHECKING:
    from wearwire.api.compression import Compression as Compression
    from wearwire.api.compression import compress as compress
    from wearwire.api.evaluation import Evaluation as Evaluation
    from wearwire.api.evaluation import evaluate as evaluate
    from wearwire.api.inspection import Inspection as Inspection
    from wearwire.api.inspection import inspect as inspect
    from wearwire.api.loading import Data as Data
    from wearwire.api.loading import load as load
    from wearwire.api.model import Model as Model
    from wearwire.api.model import load_model as load_model
    from wearwire.api.scoring import Predictions as Predictions
    from wearwire.api.simulation import Simulation as Simulation
    from wearwire.api.simulation import simulate as simulate
    from wearwire.api.tradeoffs import Tradeoff as Tradeoff
    from wearwire.api.tradeoffs import tradeoff as tradeoff
    from wearwire.api.training import RequirementMissed as RequirementMissed
    from wearwire.api.training import train as train

_MODULES = {
    **dict.fromkeys(("load", "Data"), "loading"),
    **dict.fromkeys(("inspect", "Inspection"), "inspection"),
    **dict.fromkeys(("train", "RequirementMissed"), "training"),
    **dict.fromkeys(("load_model", "Model"), "model"),
    **dict.fromkeys(("evaluate", "Evaluation"), "evaluation"),
    **dict.fromkeys(("compress", "Compression"), "compression"),
    **dict.fromkeys(("simulate", "Simulation"), "simulation"),
    **dict.fromkeys(("tradeoff", "Tradeoff"), "tradeoffs"),
    "Predictions": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        error.add_note(missing_extra(name, error))
        raise


def __dir__() -> list[str]:
    return sorted(_MODULES)
