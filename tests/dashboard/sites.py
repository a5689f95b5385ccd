"""A dashboard in this process, which is quicker to start than the command."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from wearwire.dashboard.app import Dashboard
from wearwire.dashboard.query import Query


@contextmanager
def serving(store, token=None, port=0):
    app = Dashboard(store, lambda: server.should_exit).app((), token)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        site = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield site
        finally:
            server.should_exit = True
            thread.join()


def view(store, name, /, **parameters):
    """A view by its name, or a subject's by its id."""
    query = Query({key: str(value) for key, value in parameters.items()})
    return Dashboard(store, lambda: False).read(name, query)


def track(timeline, kind, name=""):
    return next(t for t in timeline["tracks"] if (t["kind"], t["name"]) == (kind, name))


def subject_id(rig, name):
    return rig.sql(f"SELECT id FROM subjects WHERE name = '{name}'")[0][0]
