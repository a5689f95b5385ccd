"""Predict, then learn: what the worker and the offline prequential run share."""

from wearwire.models.online.feature_map import KINDS, FeatureMap, stale
from wearwire.models.online.learner import Learner
from wearwire.models.online.playback import Played, play
from wearwire.models.online.reasons import weighed_most
from wearwire.models.online.stream_learner import History, LabelChanges, Scores, StreamLearner
from wearwire.models.online.sums import Sums

__all__ = [
    "KINDS",
    "FeatureMap",
    "History",
    "LabelChanges",
    "Learner",
    "Played",
    "Scores",
    "StreamLearner",
    "Sums",
    "play",
    "stale",
    "weighed_most",
]
