"""Only `hf://` reaches the hub. The real client talks to a small hub on this machine."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import torch
from huggingface_hub import constants, snapshot_download
from safetensors.torch import save

import nnspec

OLD, NEW = "a" * 40, "b" * 40


def weights(value):
    return save({"gain": torch.full((2,), float(value))})


COMMITS = {
    OLD: {
        "model.safetensors": weights(1),
        "config.json": b'{"id2label": {"0": "old"}}',
        "small/part.safetensors": weights(2),
        "small/model.safetensors.index.json": b'{"weight_map": {"gain": "part.safetensors"}}',
        "small/config.json": b'{"id2label": {"0": "small"}}',
    },
    NEW: {"model.safetensors": weights(3), "config.json": b'{"id2label": {"0": "new"}}'},
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.asked.append(self.path)
        status, headers, body = self.answer()
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        headers |= {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest()}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def answer(self):
        parts = urlsplit(self.path).path.removeprefix("/api/models").split("/")[1:]
        _, name, action, revision, *place = map(unquote, parts)
        if name == "absent":
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if name == "gated" and action == "resolve":
            return 403, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Accept the licence"}, b""
        commit = self.server.refs.get(revision, revision)
        if commit not in COMMITS:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        self.server.refs |= self.server.push
        files = COMMITS[commit]
        if action == "revision":
            return (
                200,
                {},
                {"id": name, "sha": commit, "siblings": [{"rfilename": f} for f in files]},
            )
        if action == "tree":
            return (
                200,
                {},
                [{"type": "file", "path": f, "size": len(files[f]), "oid": OLD} for f in files],
            )
        return 200, {"X-Repo-Commit": commit}, files["/".join(place)]

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.push = [], {}
        server.refs = {"main": OLD, "v2": NEW, "refs/pr/1": NEW, "team/next": NEW}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetched(load):
    arch = load(
        "inputs: {x: [2]}\nnodes: {gain: {op: Parameter, shape: [2]}, y: {op: Mul, from: [x, gain]}}"
    )

    def value_and_name(source):
        report = arch.load_weights(model := arch.build(), source)
        return model.gain[0].item(), report.metadata["names"][0]

    return value_and_name


@pytest.mark.parametrize("path", ["checkpoints/best", "a/b.pt", "a/b/c", Path("a/b"), "~nobody9/a"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, fetched, path):
    with pytest.raises(nnspec.WeightsError, match="there is no checkpoint") as refusal:
        fetched(path)
    assert not hub.asked
    assert ("hf://" in str(refusal.value)) == (path == "checkpoints/best")


@pytest.mark.parametrize("address", ["net", "a/b@", "a/b/../c", "a/b@..%2Fc", "a/b/c@v2"])
def test_a_malformed_address_is_not_sent_either(hub, fetched, address):
    with pytest.raises(nnspec.WeightsError, match="must read hf://owner/name"):
        fetched(f"hf://{address}")
    assert not hub.asked


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        ("", (1, "old")),
        ("@v2", (3, "new")),
        (f"@{NEW}", (3, "new")),
        ("@refs/pr/1", (3, "new")),
        ("@team%2Fnext", (3, "new")),
        ("/small", (2, "small")),
        ("@main/small/part.safetensors", (2, "small")),
    ],
)
def test_an_address_loads_and_then_loads_offline(hub, fetched, monkeypatch, ending, wanted):
    assert fetched(f"hf://some/net{ending}") == wanted
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetched(f"hf://some/net{ending}") == wanted


def test_a_push_during_a_load_mixes_no_commits(hub, fetched):
    hub.push = {"main": NEW}
    assert fetched("hf://some/net") == (1, "old")
    assert fetched("hf://some/net") == (3, "new")


def test_a_cache_that_the_client_filled_serves_when_the_hub_is_down(hub, fetched):
    snapshot_download("some/net")
    hub.shutdown()
    hub.server_close()
    assert fetched("hf://some/net") == (1, "old")
    assert fetched("hf://some/net/small") == (2, "small")
    with pytest.raises(nnspec.WeightsError, match="cache has no weights"):
        fetched("hf://some/net/large")


@pytest.mark.parametrize(
    ("address", "explanation"),
    [
        ("some/gated", "Accept the licence"),
        ("some/absent", "Repository Not Found"),
        ("some/net@v9", "Revision Not Found"),
        ("some/net/large", "has no `model.safetensors`"),
    ],
)
def test_a_refusal_keeps_the_hubs_explanation(hub, fetched, address, explanation):
    with pytest.raises(nnspec.WeightsError, match=explanation):
        fetched(f"hf://{address}")


@pytest.mark.hub
def test_a_published_checkpoint_arrives_with_its_preprocessing(load):
    arch = load("inputs: {x: [512]}\nnodes: {fc: {op: Linear, out_features: 1000}}")
    report = arch.load_weights(arch.build(), "hf://timm/resnet18.a1_in1k", strict=False)
    assert set(report.loaded) == {"fc.weight", "fc.bias"}
    assert report.metadata["preprocessor"]["input_size"] == [3, 224, 224]
