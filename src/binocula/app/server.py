"""Serving the screening page and its endpoints. Nothing is stored, and nothing is logged."""

import secrets
import socket
import warnings
from collections.abc import Callable, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

import uvicorn
from fastapi import Depends, FastAPI, Response

from binocula.app.access import HEADERS, Access, is_loopback
from binocula.app.routes import add_routes
from binocula.app.station import Station
from binocula.errors import BinoculaError
from binocula.model.model import Model

# Not `mimetypes`, which on Windows follows the registry and may call a script plain text.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}


def create_app(
    model: Model,
    token: str | None = None,
    *,
    sensitivity: float | None = None,
    event: str | Sequence[str] = (),
    pattern: str | None = None,
    bit_depth: int | None = None,
) -> FastAPI:
    """The ASGI application. The options are those of `serve`."""
    app = FastAPI(openapi_url=None, dependencies=[Depends(Access(token))])
    page = files("binocula") / "app/page"
    app.get("/")(_static(page / "screening.html"))
    for file in page.iterdir():
        if PurePath(file.name).suffix in _MEDIA_TYPES:
            app.get(f"/{file.name}")(_static(file))
    add_routes(app, Station.of(model, sensitivity, event, pattern, bit_depth))
    return app


def serve(
    model: Model,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    sensitivity: float | None = None,
    event: str | Sequence[str] = (),
    pattern: str | None = None,
    bit_depth: int | None = None,
) -> None:
    """Serves until interrupted. Any address but this machine's own gets a random token.

    `sensitivity`, `event`, `pattern` and `bit_depth` are those of `Model.predict`.
    """
    token = None if is_loopback(host) else secrets.token_urlsafe(24)
    app = create_app(
        model, token, sensitivity=sensitivity, event=event, pattern=pattern, bit_depth=bit_depth
    )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise BinoculaError(
            f"Cannot listen on {host} port {port}: {error}. Try another --port."
        ) from None
    name = (
        socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    )
    address = f"http://{name}:{listener.getsockname()[1]}/" + (f"#{token}" if token else "")
    print(f"Open {address} in a browser. Ctrl-C stops the server.", flush=True)
    config = uvicorn.Config(app, access_log=False, log_level="error", server_header=False)
    with warnings.catch_warnings(action="ignore"):  # those about a DICOM file quote its tags
        uvicorn.Server(config).run([listener])


def _static(file: Traversable) -> Callable[[], Response]:
    content, media_type = file.read_bytes(), _MEDIA_TYPES[PurePath(file.name).suffix]
    return lambda: Response(content, media_type=media_type, headers=HEADERS)
