"""The dashboard's routes. A page is one view of the store, as JSON once or as an event a second."""

import asyncio
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

import orjson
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

from wearwire.dashboard import views
from wearwire.dashboard.cases import cases
from wearwire.dashboard.export import EXPORTS
from wearwire.dashboard.guard import Guard
from wearwire.dashboard.metrics import exposition
from wearwire.dashboard.overview import Overview
from wearwire.dashboard.query import LARGEST_ID, Query
from wearwire.dashboard.summarizer import Summarizer
from wearwire.dashboard.timeline import timeline
from wearwire.dashboard.views import Asked, View
from wearwire.dashboard.wall import Wall
from wearwire.store import alerts
from wearwire.store.database import Store
from wearwire.store.schemas import Schemas
from wearwire.store.status import living_workers
from wearwire.tables import write_table
from wearwire.wire.errors import WearwireError
from wearwire.wire.json_values import json_values

STATIC = Path(__file__).parent / "static"
REFRESH_SECONDS = 1.0
MOST_ACKNOWLEDGED = 200


class Dashboard:
    def __init__(self, store: Store, stopping: Callable[[], bool]) -> None:
        """Open event streams end once `stopping()` is true, so that the server can exit."""
        self._store, self._stopping = store, stopping
        self.summarizer, self._wall = Summarizer(store), Wall()
        # Each thread has its own cache of schemas, which it may empty at any time.
        self._local = threading.local()
        self._views: dict[str, Callable[[Asked], View]] = {
            "overview": Overview(store).view,
            "subjects": self._wall.view,
            "cases": cases,
            "alerts": views.alerts,
            "models": views.models,
            "quarantine": views.quarantined,
        }

    def app(self, hosts: Iterable[str], token: str | None) -> ASGIApp:
        routes = [
            Route("/", lambda _: FileResponse(STATIC / "index.html")),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            Route("/api/alerts/{ids}/acknowledge", self._acknowledge, methods=["POST", "DELETE"]),
            Route("/api/subjects/{id:int}", self._view),
            Route("/api/{view}", self._view),
            Route("/export/{what}.csv", self._export),
            Mount("/static", StaticFiles(directory=STATIC)),
        ]
        return Guard(
            Starlette(routes=routes, exception_handlers={WearwireError: _unavailable}), hosts, token
        )

    def read(self, name: str | int, query: Query) -> View:
        """The view of this name, or the timeline of the subject with this id."""
        if not (name <= LARGEST_ID if isinstance(name, int) else name in self._views):
            raise HTTPException(404, "There is no such subject or view.")
        schemas = vars(self._local).setdefault("schemas", Schemas())
        schemas.trim()
        with self._store.read() as db:
            asked = Asked(db, schemas, query)
            if isinstance(name, str):
                return views.header(asked) | self._views[name](asked)
            view = views.header(asked) | timeline(asked, name, self._wall)
        if view["summarising"]:
            self.summarizer.hurry(name)
        return view

    def _health(self, _: Request) -> Response:
        with self._store.read() as db:
            return JSONResponse({"store": "ok", "workers": living_workers(db)})

    def _metrics(self, _: Request) -> Response:
        return Response(exposition(self.read("overview", Query())), media_type=CONTENT_TYPE_LATEST)

    def _acknowledge(self, request: Request) -> Response:
        """The ids are parted by commas. DELETE takes an acknowledgement back."""
        given = request.path_params["ids"].split(",")
        if len(given) > MOST_ACKNOWLEDGED:
            raise HTTPException(400, f"at most {MOST_ACKNOWLEDGED} alerts at once")
        ids = [Query({"id": text}).whole("id") or 0 for text in given]
        with self._store.write(exclusive=False) as db:
            if not alerts.acknowledge(db, ids, time.time() if request.method == "POST" else None):
                raise HTTPException(404, "There is no such alert.")
        return Response(status_code=204)

    def _export(self, request: Request) -> Response:
        if (what := request.path_params["what"]) not in EXPORTS:
            raise HTTPException(404)
        folder = tempfile.TemporaryDirectory(prefix="wearwire-export-")
        with self._store.read() as db:
            write_table(path := Path(folder.name, f"{what}.csv"), EXPORTS[what](db, None))
        return FileResponse(path, filename=path.name, background=BackgroundTask(folder.cleanup))

    def _view(self, request: Request) -> Response:
        first = self._json(request)
        if "text/event-stream" not in request.headers.get("accept", ""):
            return Response(first, media_type="application/json")
        return StreamingResponse(self._events(request, first), media_type="text/event-stream")

    async def _events(self, request: Request, view: bytes) -> AsyncIterator[bytes]:
        while not self._stopping() and request.state.admitted():
            yield b"data: %b\n\n" % view
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                view = await run_in_threadpool(self._json, request)
            except WearwireError:
                return

    def _json(self, request: Request) -> bytes:
        (name,) = request.path_params.values()
        view = self.read(name, Query(request.query_params)) | {"signed_in": request.state.signed_in}
        return orjson.dumps(view, json_values, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _unavailable(_request: Request, _error: Exception) -> Response:
    return PlainTextResponse("The store cannot be read just now.", 503)
