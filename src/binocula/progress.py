"""All that is printed: results on standard output, notes and progress on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from binocula.errors import printable

_silent = ContextVar("silent", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def show(result: object) -> None:
    print(printable(str(result)))


def complain(message: str) -> None:
    """As `say`, but never silenced."""
    print(printable(message), file=sys.stderr, flush=True)


def say(message: str) -> None:
    if not _silent.get():
        complain(message)


def track[Item](items: Iterable[Item], what: str, total: int) -> Iterator[Item]:
    """A bar on a terminal; in a log, a line every 20 seconds."""
    if _silent.get():
        yield from items
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track as bar

        yield from bar(items, what, total, console=Console(stderr=True), transient=True)
    else:
        start = time.monotonic()
        due = start + 5
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) > due and done < total:
                left = timedelta(seconds=round((now - start) / done * (total - done)))
                say(f"{what}: {done / total:.0%}, {left} left")
                due = now + 20
