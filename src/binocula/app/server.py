"""The screening page and its JSON endpoint. Images stay in memory, and nothing is logged."""

import asyncio
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from binocula.app import screening
from binocula.app.access import HEADERS, Access, is_loopback
from binocula.errors import BinoculaError
from binocula.model.model import Model

MAX_UPLOAD = 100_000_000
_MAX_BODY = MAX_UPLOAD * 4 // 3 + 100_000  # as base64, with the other fields
_AT_ONCE = 4  # requests held in memory
_FILES = {
    "/": ("app/page/screening.html", "text/html"),
    "/screening.js": ("app/page/screening.js", "text/javascript"),
    "/screening.css": ("app/page/screening.css", "text/css"),
    "/base.css": ("report/templates/base.css", "text/css"),
}


def create_app(model: Model, token: str | None = None) -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(Access(token))])
    examiner = ThreadPoolExecutor(1)  # the networks are not re-entrant
    turns = asyncio.Semaphore(_AT_ONCE)
    for route, (name, media_type) in _FILES.items():
        app.get(route)(_static(name, media_type))

    @app.get("/api/model")
    async def about() -> Response:
        return JSONResponse(screening.about(model), headers=HEADERS)

    @app.post("/api/predict")
    async def predict(request: Request) -> Response:
        run = asyncio.get_running_loop().run_in_executor
        async with turns:
            exam = await _read_exam(request)
            try:
                found = await run(examiner, screening.answer, model, exam)
            except BinoculaError as error:
                raise HTTPException(422, str(error)) from None
        return JSONResponse(found, headers=HEADERS)

    return app


def serve(model: Model, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serves until interrupted. Any address but this machine's own gets a random token."""
    token = None if is_loopback(host) else secrets.token_urlsafe(24)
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
    config = uvicorn.Config(
        create_app(model, token), access_log=False, log_level="error", server_header=False
    )
    uvicorn.Server(config).run([listener])


def _static(name: str, media_type: str) -> Callable[[], Response]:
    content = files("binocula").joinpath(name).read_bytes()
    return lambda: Response(content, media_type=media_type, headers=HEADERS)


async def _read_exam(request: Request) -> screening.Exam:
    too_large = HTTPException(413, f"The images are over the limit of {MAX_UPLOAD // 10**6} MB.")
    if int(request.headers.get("content-length", 0)) > _MAX_BODY:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(120):
            async for chunk in request.stream():
                body += chunk
                if len(body) > _MAX_BODY:
                    raise too_large
        return screening.Exam.model_validate_json(body)
    except (ClientDisconnect, TimeoutError):
        raise HTTPException(408, "The upload did not finish.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(
            422, f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}"
        ) from None
