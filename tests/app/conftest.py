import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn

from binocula.app.server import create_app


@pytest.fixture(scope="session")
def running():
    """Serves an app for the length of a block, and gives its address."""

    @contextmanager
    def run(app, port=0):
        listener = socket.create_server(("127.0.0.1", port))
        config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()

    return run


@pytest.fixture(scope="module")
def address(model, running):
    with running(create_app(model)) as address:
        yield address
