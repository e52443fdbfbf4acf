import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def make_texture():
    """Patterns 0, 1 and 2 are vertical stripes, horizontal stripes and noise, with equal mean intensity."""

    def make_texture(pattern, side=64, seed=0):
        rng = np.random.default_rng(seed)
        y, x = np.mgrid[:side, :side] + rng.integers(9)
        signal = [50 * np.sin(x), 50 * np.sin(y), rng.normal(0, 30, x.shape)][pattern]
        return (128 + signal + rng.normal(0, 4, x.shape)).clip(0, 255).astype(np.uint8)

    return make_texture


@pytest.fixture(scope="session")
def ground_truth():
    y, x = np.mgrid[:150, :150]
    return np.where(y > 100, 3, np.where(x + y / 3 < 90, 1, 2)).astype(np.uint8)


@pytest.fixture(scope="session")
def mosaic(make_texture, ground_truth):
    return np.choose(ground_truth - 1, [make_texture(pattern, 150, 5) for pattern in range(3)])


@pytest.fixture
def directory(tmp_path, make_texture, mosaic):
    for name, image in {
        "samples/w2.png": make_texture(0),
        "samples/w10/a.png": make_texture(1),
        "samples/w10/b.png": make_texture(1, 32, 1),
        "samples/x.png": make_texture(2),
        "images/a.png": mosaic,
        "images/b.png": make_texture(2, 48, 3),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    return tmp_path
