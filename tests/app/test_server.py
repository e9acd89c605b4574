import base64

import pytest
from fastapi.testclient import TestClient

from binocula.app import server


@pytest.fixture
def client(model):
    return TestClient(server.create_app(model), "http://127.0.0.1")


@pytest.fixture
def views(sheet):
    files = {eye: sheet.parent / f"images/S00001_{eye}.jpg" for eye in ("OD", "OS")}
    return {
        eye: {"data": base64.b64encode(file.read_bytes()).decode()} for eye, file in files.items()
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
    ],
)
def test_a_malformed_request_gets_a_message(client, body):
    response = client.post("/api/predict", content=body)
    assert response.status_code == 422
    assert isinstance(response.json()["detail"], str)


def test_uploads_are_capped_with_or_without_a_length(client, monkeypatch):
    monkeypatch.setattr(server, "_MAX_BODY", 1000)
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
