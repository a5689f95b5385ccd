"""Finished runs on disk, so that a long reproduction goes on where it stopped."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from wearwire import estimators, evaluation, features, inference, models, optimize
from wearwire.evaluation.provenance import versions


class RunCache:
    """One JSON file a run, named by a hash of all that decides its result.

    That includes the learning code and the libraries' versions, so no stale figure is shown.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.resumed = folder, 0

    def get(self, key: tuple[object, ...], run: Callable[[], Any]) -> Any:
        """What `run` returned for this key, now or on an earlier call."""
        digest = hashlib.sha256(_code_hash() + repr(key).encode())
        path = self.folder / f"{digest.hexdigest()[:32]}.json"
        try:
            result = json.loads(path.read_bytes())
            self.resumed += 1
        except (FileNotFoundError, ValueError):
            # A file that was cut short by a kill is no JSON, and is made again too.
            result = run()
            path.write_text(json.dumps(result))
        return result


@cache
def _code_hash() -> bytes:
    digest = hashlib.sha256(repr(versions()).encode())
    for package in (features, inference, optimize, estimators, models, evaluation):
        for source in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()
