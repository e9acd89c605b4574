"""The endpoints: who works on each, in what order, and how a mistake is answered."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException as AnyHTTPException

from binocula.app.about import about
from binocula.app.access import HEADERS
from binocula.app.answers import MixupError, answer_page, answer_program
from binocula.app.folder.batches import list_rows, record_of
from binocula.app.folder.listing import Listing, look_at
from binocula.app.folder.plan import plan_folder
from binocula.app.folder.table import Rows, table_of
from binocula.app.requests import Drop, Exam, Query
from binocula.app.sorting import sort
from binocula.app.station import Station
from binocula.app.typed import TypingError
from binocula.app.uploads import Uploads
from binocula.errors import BinoculaError
from binocula.progress import silenced

Job = Callable[[bytearray], object]  # from a request's body to its answer


def add_routes(app: FastAPI, station: Station) -> None:
    desk = _Desk(station.model.checksum)
    api = APIRouter(prefix="/api", dependencies=[Depends(desk.check_model)])

    @api.get("/model")
    async def model() -> Response:
        return desk.reply(about(station))

    @api.post("/predict")
    async def predict(request: Request) -> Response:
        return await desk.examine(
            request, lambda body: answer_program(station, Query.model_validate_json(body))
        )

    @api.post("/exam")
    async def exam(request: Request) -> Response:
        return await desk.examine(
            request, lambda body: answer_page(station, Exam.model_validate_json(body))
        )

    @api.post("/sort")
    async def sorting(request: Request) -> Response:
        return await desk.read(request, lambda body: sort(station, Drop.model_validate_json(body)))

    @api.post("/folder/look")
    async def look(request: Request, size: int) -> Response:
        return await desk.read(request, lambda body: look_at(station, bytes(body), size))

    @api.post("/folder/plan")
    async def plan(request: Request) -> Response:
        return await desk.read(
            request, lambda body: plan_folder(station, Listing.model_validate_json(body))
        )

    @api.post("/folder/patients")
    async def patients(request: Request, unread: bool = False) -> Response:
        return await desk.examine_batch(request, lambda body: list_rows(station, body, unread))

    @api.post("/folder/record")
    async def record(request: Request, heat_maps: bool = False) -> Response:
        return await desk.examine(request, lambda body: record_of(station, body, heat_maps))

    @api.post("/folder/table")
    async def table(request: Request) -> Response:
        return await desk.read(request, lambda body: table_of(Rows.model_validate_json(body)))

    app.include_router(api)
    for kind in (BinoculaError, ValidationError, RequestValidationError, AnyHTTPException):
        app.exception_handler(kind)(desk.refuse)


class _Desk:
    """Gives requests their turns, and marks every reply with the model's checksum."""

    def __init__(self, checksum: str) -> None:
        self._checksum, self._uploads = checksum, Uploads()
        self._examiner = ThreadPoolExecutor(1)  # the networks are not re-entrant
        self._reader = ThreadPoolExecutor(2)
        # With only one batch before the examiner, a single patient waits for one at most.
        self._batch_turn = asyncio.Lock()

    async def check_model(self, request: Request) -> None:
        if request.headers.get("x-model", self._checksum) != self._checksum:
            raise HTTPException(409, "The server now has another model.")

    async def examine(self, request: Request, job: Job) -> Response:
        return await self._work(request, job, self._examiner)

    async def examine_batch(self, request: Request, job: Job) -> Response:
        return await self._work(request, job, self._examiner, self._batch_turn)

    async def read(self, request: Request, job: Job) -> Response:
        """For a job that runs no network."""
        return await self._work(request, job, self._reader)

    def reply(self, content: object, status: int = 200) -> Response:
        return JSONResponse(content, status, HEADERS | {"X-Model": self._checksum})

    async def refuse(self, _: Request, error: Exception) -> Response:
        if isinstance(error, AnyHTTPException):
            return self.reply({"detail": error.detail}, error.status_code)
        return self.reply(_refusal(error), 422)

    async def _work(
        self, request: Request, job: Job, worker: Executor, turn: asyncio.Lock | None = None
    ) -> Response:
        def quietly(body: bytearray) -> Response:
            with silenced():
                return self.reply(job(body))

        async with self._uploads.body(request) as body, turn or nullcontext():
            return await asyncio.get_running_loop().run_in_executor(worker, quietly, body)


def _refusal(error: Exception) -> dict[str, Any]:
    if isinstance(error, ValidationError | RequestValidationError):
        first = error.errors()[0]
        return {"detail": f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}"}
    if isinstance(error, TypingError):
        return {"detail": str(error), "fields": list(map(asdict, error.mistakes))}
    if isinstance(error, MixupError):
        return {"detail": str(error), "mixups": list(map(asdict, error.mixups))}
    return {"detail": str(error)}
