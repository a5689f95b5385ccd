"""What a worker remembers of a subject from one step to the next, by name.

A subject's `limits` has a pair for each rule that it is breaking. Under `MEMORY` it has a pair of
the same shape, whose first half holds what is remembered here.
"""

from typing import Any

from wearwire.store.subjects import Subject

MEMORY = ""


def memory_of(subject: Subject) -> dict[str, Any]:
    """Changes to it are saved with the subject."""
    subject.limits = subject.limits or {}
    memory: dict[str, Any] = subject.limits.setdefault(MEMORY, [{}, None])[0]
    return memory


def recalled(subject: Subject, name: str) -> Any:
    """What a subject's memory has under a name, or None. It makes no memory where there is none."""
    return memory_of(subject).get(name) if subject.limits else None
