"""A tiny DINOv2 with random weights, and a mock Hugging Face Hub on 127.0.0.1 that serves it."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import close_session, constants
from safetensors.numpy import save

WIDTH, LAYER_COUNT = 16, 12
CONFIG = {
    "hidden_size": WIDTH,
    "num_attention_heads": 2,
    "num_hidden_layers": LAYER_COUNT,
    "patch_size": 14,
    "layer_norm_eps": 1e-6,
}


@pytest.fixture
def tensors():
    shapes = {
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": WIDTH,
        "embeddings.position_embeddings": (1, 17, WIDTH),
        "embeddings.cls_token": (1, 1, WIDTH),
        "layernorm.weight": WIDTH,
        "layernorm.bias": WIDTH,
    }
    dense_layers = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    dense_layers += ["attention.output.dense", "mlp.fc1", "mlp.fc2"]
    for index in range(LAYER_COUNT):
        prefix = f"encoder.layer.{index}"
        for name in dense_layers:
            shapes |= {f"{prefix}.{name}.weight": (WIDTH, WIDTH), f"{prefix}.{name}.bias": WIDTH}
        for name in ("norm{}.weight", "norm{}.bias", "layer_scale{}.lambda1"):
            shapes |= {f"{prefix}.{name.format(number)}": WIDTH for number in (1, 2)}
    generator = np.random.default_rng(0)
    return {name: generator.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}


@pytest.fixture
def save_model(tmp_path, monkeypatch):
    """Writes tensors as a model directory. Graphs are cached in `tmp_path / "graphs"`."""
    monkeypatch.setenv("COSEG_CACHE", str(tmp_path / "graphs"))

    def save_model(tensors, name="model"):
        directory = tmp_path / name
        directory.mkdir()
        (directory / "config.json").write_text(json.dumps(CONFIG))
        (directory / "model.safetensors").write_bytes(save(tensors))
        return directory

    return save_model


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_file_headers()

    def do_GET(self):
        self.wfile.write(self.send_file_headers())

    def send_file_headers(self):
        hub = self.server.hub
        hub.requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers))
        file = hub.model_directory / self.path.rpartition("/")[2]
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if "/resolve/" not in self.path or any(name in self.path for name in hub.missing_models):
            status, body = 404, b""
        elif token != "valid" and (token or hub.is_private):
            status, body = 401, b""
        else:
            status, body = 200, file.read_bytes()
        self.send_response(status)
        if status == 200:
            revision = self.path.split("/")[-2]
            self.send_header("X-Repo-Commit", "c" * 40 if revision == "main" else revision)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        """Keep the test's output clean."""


@pytest.fixture
def hub(tmp_path, monkeypatch, save_model, tensors):
    """Serves the tiny model under every id, to this process and its children. All caches start empty."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.hub = SimpleNamespace(
        model_directory=save_model(tensors), requests=[], missing_models=[], is_private=False
    )
    endpoint, home = f"http://127.0.0.1:{server.server_port}", tmp_path / "huggingface"
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    for name, value in {"HF_ENDPOINT": endpoint, "HF_HOME": str(home), "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    for name, value in {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_XET_CACHE": str(home / "xet"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
    }.items():
        monkeypatch.setattr(constants, name, value)
    close_session()
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    yield server.hub
    close_session()
    server.shutdown()
    server.server_close()
    thread.join()


@pytest.fixture
def images(write_squares):
    """A directory of six images."""
    paths = [write_squares(f"{index}.png", "rg") for index in range(6)]
    return paths[0].parent
