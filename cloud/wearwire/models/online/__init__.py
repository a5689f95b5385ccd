"""Predict, then learn: what the worker and the offline prequential run share."""

from wearwire.models.online.feature_map import KINDS, FeatureMap
from wearwire.models.online.playback import Played, play
from wearwire.models.online.stream_learner import LabelChanges, StreamLearner
from wearwire.models.online.sums import Sums

__all__ = [
    "KINDS",
    "FeatureMap",
    "LabelChanges",
    "Played",
    "StreamLearner",
    "Sums",
    "play",
]
