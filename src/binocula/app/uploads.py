"""Reading requests into memory. A slow one holds what it has sent, and nobody's turn."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MAX_UPLOAD = 100_000_000
_MAX_BODY = MAX_UPLOAD * 4 // 3 + 100_000  # as base64, with the other fields
_BODIES_HELD = 6  # of the largest size, by all requests together
_SECONDS = 120


class Uploads:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytearray]:
        """It counts towards the memory that all may hold until the block ends."""
        body = bytearray()
        try:
            await self._read(request, body)
            yield body
        finally:
            self._held -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        limit = f"The images are over the limit of {MAX_UPLOAD // 10**6} MB."
        if int(request.headers.get("content-length", 0)) > _MAX_BODY:
            raise HTTPException(413, limit)
        try:
            async with asyncio.timeout(_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > _MAX_BODY:
                        raise HTTPException(413, limit)
                    if self._held > _BODIES_HELD * _MAX_BODY:
                        raise HTTPException(503, "The server is busy. Try again in a moment.")
        except (ClientDisconnect, TimeoutError):
            raise HTTPException(408, "The upload did not finish.") from None
