"""The dashboard's routes. A page is one view of the store, as JSON once or as an event a second."""

import asyncio
import json
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from wearwire.dashboard.export import EXPORTS
from wearwire.dashboard.guard import Guard
from wearwire.dashboard.metrics import exposition
from wearwire.dashboard.timeline import timeline
from wearwire.dashboard.views import VIEWS, header, overview
from wearwire.store import alerts, listings
from wearwire.store.database import Store
from wearwire.store.status import living_workers
from wearwire.tables import write_table
from wearwire.wire.attribution import storable
from wearwire.wire.errors import WearwireError
from wearwire.wire.json_values import json_values

STATIC = Path(__file__).parent / "static"
REFRESH_SECONDS = 1.0


class Dashboard:
    def __init__(self, store: Store, stopping: Callable[[], bool]) -> None:
        """Open event streams end once `stopping()` is true, so that the server can exit."""
        self._store, self._stopping = store, stopping

    def app(self, hosts: Iterable[str], token: str | None) -> ASGIApp:
        routes = [
            Route("/", lambda _: FileResponse(STATIC / "index.html")),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            Route("/api/alerts/{id:int}/acknowledge", self._acknowledge, methods=["POST"]),
            Route("/api/subjects/{id:int}", self._view),
            Route("/api/{view}", self._view),
            Route("/export/{what}.csv", self._export),
            Mount("/static", StaticFiles(directory=STATIC)),
        ]
        return Guard(
            Starlette(routes=routes, exception_handlers={WearwireError: _unavailable}), hosts, token
        )

    def _health(self, _: Request) -> Response:
        with self._store.read() as db:
            return JSONResponse({"store": "ok", "workers": living_workers(db)})

    def _metrics(self, _: Request) -> Response:
        with self._store.read() as db:
            return Response(exposition(overview(db)), media_type=CONTENT_TYPE_LATEST)

    def _acknowledge(self, request: Request) -> Response:
        with self._store.write(exclusive=False) as db:
            if not alerts.acknowledge(db, [_id(request)], time.time()):
                raise HTTPException(404)
        return Response(status_code=204)

    def _export(self, request: Request) -> Response:
        if (what := request.path_params["what"]) not in EXPORTS:
            raise HTTPException(404)
        folder = tempfile.TemporaryDirectory(prefix="wearwire-export-")
        with self._store.read() as db:
            write_table(path := Path(folder.name, f"{what}.csv"), EXPORTS[what](db, None))
        return FileResponse(path, filename=path.name, background=BackgroundTask(folder.cleanup))

    def _view(self, request: Request) -> Response:
        first = self._read(request)
        if "text/event-stream" not in request.headers.get("accept", ""):
            return Response(first, media_type="application/json")
        return StreamingResponse(self._events(request, first), media_type="text/event-stream")

    async def _events(self, request: Request, view: str) -> AsyncIterator[str]:
        while not self._stopping():
            yield f"data: {view}\n\n"
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                view = await run_in_threadpool(self._read, request)
            except WearwireError:
                return

    def _read(self, request: Request) -> str:
        name = request.path_params.get("view")
        with self._store.read() as db:
            if name is None:
                view = timeline(db, _id(request))
            elif name == "subjects":
                containing = storable(request.query_params.get("name", ""))
                view = {"subjects": listings.subject_list(db, containing)}
            else:
                view = VIEWS[name](db) if name in VIEWS else None
            if view is None:
                raise HTTPException(404)
            return json.dumps(json_values(view | header(db)))


def _id(request: Request) -> int:
    number: int = request.path_params["id"]
    if number >= 2**63:
        raise HTTPException(404)
    return number


def _unavailable(_request: Request, _error: Exception) -> Response:
    return PlainTextResponse("The store cannot be read just now.", 503)
