import base64
import socket
from contextlib import ExitStack
from importlib.resources import files

import httpx
import pytest
from fastapi.testclient import TestClient

import binocula
from binocula import BinoculaError
from binocula.app import server, uploads


@pytest.fixture
def views(sheet):
    paths = {eye: sheet.parent / f"images/S00001_{eye}.jpg" for eye in ("OD", "OS")}
    return {
        eye: {"data": base64.b64encode(file.read_bytes()).decode()} for eye, file in paths.items()
    }


def test_the_endpoint_agrees_with_predict(client, model, views, edited):
    views["OD"]["measured"] = {"se": "-5.00/-1.00x10"}
    found = client.post("/api/predict", json={"views": views, "level": 0.8}).json()["views"]
    expected = model.predict(edited(lambda t: t[:2].assign(se=[-5.5, None])), given="se", level=0.8)
    for row in expected.set_index("eye").loc[:, "status":"high_myopia_either_eye"].itertuples():
        assert list(found[row[0]].values()) == pytest.approx(list(row[1:]), abs=1e-3)


def test_a_refused_image_leaves_its_fellow_as_if_alone(client, views):
    alone = client.post("/api/predict", json={"views": {"OS": views["OS"]}}).json()["views"]
    for bad, reason in [
        ({"data": "AAAA"}, "not a JPEG"),
        (views["OD"] | {"name": "1_left.jpg"}, "file name says OS"),
    ]:
        found = client.post("/api/predict", json={"views": views | {"OD": bad}}).json()["views"]
        assert reason in found["OD"]["status"]
        assert found["OS"] == alone["OS"]


@pytest.mark.parametrize(
    "body",
    [
        "not json",
        '{"views": {}}',
        '{"views": {"OU": {"data": "AAAA"}}}',
        '{"views": {"OD": {"data": "A"}}}',
        '{"views": {"OD": {"data": "AAAA", "measured": {"se": -600}}}}',
        '{"views": {"OD": {"data": "AAAA", "measured": {"iop": 1}}}}',
        '{"views": {"OD": {"data": "AAAA"}}, "covariates": {"age": 1}}',
        '{"views": {"OD": {"data": "AAAA"}}, "level": NaN}',
        '{"views": {"OD": {"data": "AAAA"}}, "level": 0.9999999999999999}',
        '{"views": {"OD": {"data": "AAAA"}}, "cutoff": false}',
        '{"views": {"OD": {"data": "AAAA"}}, "cutoff": 6}',
        '{"views": {"OD": {"data": "AAAA", "measured": {"se": true}}}}',
    ],
)
def test_a_malformed_request_gets_a_message(client, body):
    response = client.post("/api/predict", content=body)
    assert response.status_code == 422
    assert "--" not in response.json()["detail"].lower()


def test_a_program_may_pair_any_names_but_two_patients(client, views):
    def ask(right, left, **more):
        named = {"OD": views["OD"] | {"name": right}, "OS": views["OS"] | {"name": left}}
        return client.post("/api/predict", json={"views": named, **more})

    assert ask("IMG_0001.jpg", "IMG_0002.jpg").status_code == 200
    assert ask("9f3ca1e07b2d44c8_OD.jpg", "1b7e90d2aa6f3c55_OS.jpg").status_code == 200
    refused = ask("S3_OD.jpg", "S4_OS.jpg")
    assert (refused.status_code, "views" in refused.json()) == (422, False)
    confirmed = [mixup["id"] for mixup in refused.json()["mixups"]]
    assert ask("S3_OD.jpg", "S4_OS.jpg", confirmed=confirmed).status_code == 200
    twice = client.post("/api/predict", json={"views": dict.fromkeys(views, views["OD"])})
    assert twice.json()["mixups"][0]["kind"] == "same_picture"


def test_uploads_are_capped_with_or_without_a_length(client, monkeypatch):
    monkeypatch.setattr(uploads, "_MAX_BODY", 1000)
    assert client.post("/api/predict", content=b"x" * 1001).status_code == 413
    assert client.post("/api/predict", content=iter([b"x" * 600] * 2)).status_code == 413


def test_host_origin_and_token(client, model):
    assert client.get("/").status_code == 200
    assert client.get("/docs").status_code == 404
    assert client.get("/api/model", headers={"Host": "clinic.example"}).status_code == 403
    assert (
        client.post("/api/predict", headers={"Origin": "http://other.example"}).status_code == 403
    )
    guarded = TestClient(server.create_app(model, "secret"), "http://clinic.example")
    assert guarded.get("/api/model").status_code == 401
    assert (
        guarded.post("/api/predict", headers={"Authorization": "Bearer wrong"}).status_code == 401
    )
    assert guarded.get("/api/model", headers={"Authorization": "Bearer secret"}).status_code == 200


def test_stalled_uploads_hold_up_nobody(address, views):
    start = b"POST /api/predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9999\r\n\r\n{"
    place = "127.0.0.1", httpx.URL(address).port
    with ExitStack() as stalled, httpx.Client(base_url=address, trust_env=False) as client:
        for _ in range(8):
            stalled.enter_context(socket.create_connection(place)).sendall(start)
        assert client.post("/api/predict", json={"views": views}, timeout=30).status_code == 200


def test_uploads_together_are_capped_and_give_their_room_back(client, monkeypatch):
    monkeypatch.setattr(uploads, "_MAX_BODY", 1000)
    monkeypatch.setattr(uploads, "_BODIES_HELD", 0.5)
    statuses = [client.post("/api/exam", content=b"x" * n).status_code for n in (600, 400, 400)]
    assert statuses == [503, 422, 422]


def test_a_request_for_another_model_gets_no_number(client, model, views):
    about = client.get("/api/model").json()
    assert about["checksum"] == model.checksum
    for path in ("predict", "exam", "sort", "folder/plan", "folder/patients", "folder/table"):
        stale = client.post(f"/api/{path}", json={"views": views}, headers={"X-Model": "0" * 64})
        assert (stale.status_code, stale.headers["X-Model"]) == (409, model.checksum)
    own = {"X-Model": model.checksum}
    assert client.post("/api/exam", json={"views": views}, headers=own).status_code == 200


def test_the_model_is_named_without_its_path_and_with_its_limits(saved):
    client = TestClient(server.create_app(binocula.load(saved)), "http://127.0.0.1")
    response = client.get("/api/model")
    assert response.json()["name"] == "model"
    assert saved.parent.name not in response.text
    limits = " ".join(response.json()["limits"])
    assert all(word in limits for word in ("research", "simulated", "90 patients", "camera", " mm"))


@pytest.mark.parametrize(
    "option", [{"sensitivity": 90}, {"event": "al"}, {"pattern": "*.jpg"}, {"bit_depth": 11}]
)
def test_a_wrong_option_stops_the_start(model, option):
    with pytest.raises(BinoculaError):
        server.create_app(model, **option)


def test_every_file_of_the_page_is_served(client):
    for file in (files("binocula") / "app/page").iterdir():
        assert client.get(f"/{file.name}").content == file.read_bytes()
