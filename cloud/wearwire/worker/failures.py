"""Faults that must not stop a worker: a device would resend what caused one, for ever."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from wearwire.store.database import StoreUnavailable
from wearwire.worker.model_group import ModelGroup

log = logging.getLogger(__name__)


class ModelFailed(Exception):
    """A model group's models could not score or learn. The transaction is rolled back."""

    def __init__(self, group: ModelGroup) -> None:
        self.key = group.row.key


@contextmanager
def blame(group: ModelGroup) -> Iterator[None]:
    """Whatever goes wrong here, other than the database, is this model group's failure."""
    try:
        yield
    except (SQLAlchemyError, StoreUnavailable):
        raise
    except Exception as error:
        raise ModelFailed(group) from error


def report(error: Exception, outcome: str) -> None:
    """Log where it happened, and not the error's message, which may quote a reading."""
    cause = error.__cause__ or error
    where = "".join(traceback.format_tb(cause.__traceback__))
    log.error("%s, so %s:\n%s", type(cause).__name__, outcome, where)
