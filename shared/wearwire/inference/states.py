"""A subject's state: whether its risk can be believed, and if not, why not."""

from enum import StrEnum


class State(StrEnum):
    """In the order in which subjects need attention."""

    ALERT = "alert"
    OUT_OF_RANGE = "out of range"
    NO_SIGNAL = "no signal"
    OFFLINE = "offline"
    UNSCORED = "unscored"
    OK = "ok"
    FINISHED = "finished"
