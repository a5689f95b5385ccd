"""Derivative-free search over settings. Candidates come in batches, so they can train together."""

from wearwire.optimize.cuckoo import CuckooSearch
from wearwire.optimize.foraging import BacterialForaging
from wearwire.optimize.minimize import SearchResult, minimize
from wearwire.optimize.optimizer import Optimizer, RandomSearch, Run
from wearwire.optimize.space import Choice, Integer, Linear, Log, Settings, Space
from wearwire.optimize.symbiosis import SymbioticOrganisms

__all__ = [
    "BacterialForaging",
    "Choice",
    "CuckooSearch",
    "Integer",
    "Linear",
    "Log",
    "Optimizer",
    "RandomSearch",
    "Run",
    "SearchResult",
    "Settings",
    "Space",
    "SymbioticOrganisms",
    "minimize",
]
