import base64
import io
import socket
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import uvicorn
from fastapi.testclient import TestClient
from PIL import Image
from pydicom import Dataset, uid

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


@pytest.fixture(scope="module")
def client(model):
    return TestClient(create_app(model), "http://127.0.0.1")


@pytest.fixture(scope="session")
def photo(sheet):
    """The bytes of a simulated patient's eye."""
    return lambda number, eye: (sheet.parent / f"images/S{number:05}_{eye}.jpg").read_bytes()


@pytest.fixture(scope="session")
def as_dicom(photo):
    def write(number, eye, patient, **tags):
        dataset, file = Dataset(), io.BytesIO()
        dataset.set_pixel_data(np.asarray(Image.open(io.BytesIO(photo(number, eye)))), "RGB", 8)
        kind = uid.OphthalmicPhotography8BitImageStorage
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage if "Modality" in tags else kind
        dataset.PatientID, dataset.ImageLaterality = patient, {"OD": "R", "OS": "L"}[eye]
        dataset.ImageComments = "x" * 2000
        dataset.update({"StudyInstanceUID": "1.2.3"} | tags)
        dataset.save_as(file, enforce_file_format=True)
        return file.getvalue()

    return write


@pytest.fixture(scope="session")
def upload():
    def encode(data, name="", **more):
        return {"data": base64.b64encode(data).decode(), "name": name, **more}

    return encode


@pytest.fixture(scope="session")
def resaved():
    """A picture's bytes, changed by a function of the image."""

    def save(data, change=lambda image: image, codec="PNG", **options):
        change(Image.open(io.BytesIO(data))).save(file := io.BytesIO(), codec, **options)
        return file.getvalue()

    return save
