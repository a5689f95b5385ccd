"""Who may see the dashboard: a known Host, the page's own Origin, and the token if there is one."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
LOGIN_PAGE = "/static/login.html"
_LONGEST_LOGIN = 4096
_MOST_SIGN_INS = 1_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """The Host check stops DNS rebinding, and the Origin check stops other sites' pages."""

    def __init__(self, app: ASGIApp, hosts: Iterable[str], token: str | None) -> None:
        self._app, self._token = app, token
        self._hosts = {host.lower().strip("[]") for host in (*LOOPBACK_NAMES, *hosts)}
        # The digests of the cookies that are signed in, oldest first.
        self._sign_ins: dict[bytes, None] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = await self._intercept(Request(scope, receive))
        await (answer or self._app)(scope, receive, with_headers)

    async def _intercept(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        try:
            known = urlsplit(f"//{host}").hostname in self._hosts
        except ValueError:
            known = False
        if not known:
            return PlainTextResponse(
                "Unknown host name: start the dashboard with --allow-host.", 400
            )
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        cookie = _digest(request.cookies.get(_cookie_name(request), ""))
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        free = self._token is None or _same(bearer, self._token)
        # An event stream asks again before each event, and so ends with its sign-in.
        request.state.admitted = lambda: free or cookie in self._sign_ins
        request.state.signed_in = cookie in self._sign_ins
        if self._token is None or path == "/healthz" or path.startswith("/static/"):
            return None
        if (request.method, path) == ("POST", "/login"):
            return await self._login(request)
        if (request.method, path) == ("POST", "/logout"):
            self._sign_ins.pop(cookie, None)
            response = RedirectResponse(LOGIN_PAGE, 303)
            response.delete_cookie(_cookie_name(request))
            return response
        if request.state.admitted():
            return None
        if path == "/":
            return RedirectResponse(LOGIN_PAGE, 303)
        return PlainTextResponse("This needs the token.", 401, {"WWW-Authenticate": "Bearer"})

    async def _login(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LONGEST_LOGIN:
                return PlainTextResponse("That is too long for a token.", 413)
        given = parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
        if not _same(given, self._token):
            return RedirectResponse(f"{LOGIN_PAGE}?refused", 303)
        cookie = secrets.token_urlsafe()
        self._sign_ins[_digest(cookie)] = None
        if len(self._sign_ins) > _MOST_SIGN_INS:
            del self._sign_ins[next(iter(self._sign_ins))]
        response = RedirectResponse("/", 303)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            _cookie_name(request), cookie, httponly=True, samesite="strict", secure=secure
        )
        return response


def _cookie_name(request: Request) -> str:
    """A browser shares cookies between the ports of a host, so each port has its own name."""
    return f"wearwire-{_digest(request.headers['host']).hex()[:8]}"


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _same(given: str, secret: str | None) -> bool:
    return secret is not None and hmac.compare_digest(given.encode(), secret.encode())
