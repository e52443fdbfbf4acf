"""Mutations of valid input. Each function takes a `random.Random`."""

import copy
import io
import math
import re

import numpy as np
from PIL import Image

EDGE_VALUES = [
    *(None, True, 0, -1, 1, 2, 255, 256, 65536, 10**6, -(10**6), 2**31, 2**63, 10**400),
    *(0.5, 1e300, math.nan, math.inf),
    *("", " ", "1", "..", "a\0b", "\ud800", "é" * 300, "x" * 5000, "C:\\a\\b.png"),
    *([], [[]], [0], [[0, 0]], ["a"], [None], {}, {"a": 1}),
]
_EDGE_TOKENS = [
    *"[]{}=\"'#,.\n\r\0\x1a\ufeff\t",
    "[" * 3000,
    "a." * 900,
    " " * 30000,
    "9" * 5000,
    "nan",
    "#000000",
]


def mutate_bytes(random, data):
    data = bytearray(data)
    nonzero_offsets = np.flatnonzero(np.frombuffer(bytes(data), np.uint8)).tolist()
    for _ in range(random.choice([1, 1, 2, 8])):
        # Favor the start and the end, where the headers are that a reader relies on.
        offset = random.choice(
            [random.randrange(100), -random.randrange(100), *[random.choice(nonzero_offsets)] * 4]
        )
        span, operation = slice(offset, offset + random.choice([1, 4, 64, 4096])), random.randrange(8)
        if operation == 0:
            del data[offset:]
        elif operation == 1:
            data[span] = random.choice([b"", data[span] * 2])
        elif operation < 4:
            data[span] = random.choice([b"\0", b"\xff", b"9"]) * len(data[span])
        elif data:
            data[offset % len(data)] ^= 1 << random.randrange(8)
    return bytes(data)


def mutate_text(random, text):
    tokens = re.findall(r"\w+|\W", text)
    for _ in range(random.choice([1, 1, 3])):
        tokens[random.randrange(len(tokens))] = random.choice(
            ["", random.choice(tokens), random.choice(_EDGE_TOKENS)]
        )
    data = "".join(tokens).encode(random.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return mutate_bytes(random, data) if random.random() < 0.2 else data


def mutate_json(random, value):
    """Replace or delete one or two values, at any depth."""
    root = [copy.deepcopy(value)]
    for _ in range(random.choice([1, 1, 2])):
        locations = [(root, 0)]
        for parent, key in locations:
            if isinstance(child := parent[key], dict | list):
                locations += [
                    (child, child_key)
                    for child_key in (child if isinstance(child, dict) else range(len(child)))
                ]
        parent, key = random.choice(locations)
        if parent is not root and random.random() < 0.15:
            del parent[key]
        elif isinstance(parent[key], int) and random.random() < 0.5:
            parent[key] = random.choice([0, 1, 2, -3, 39, 40, 79, 80, 300, 5000, 999_999, -999_999])
        else:
            parent[key] = copy.deepcopy(random.choice(EDGE_VALUES))
    return root[0]


def mutate_arrays(random, arrays):
    """Change one array before packing, as another program might, so that the checksums are valid."""
    name = random.choice(list(arrays))
    array = arrays[name]
    options = [
        array.ravel()[:-1],
        array[None],
        array.T,
        array.ravel()[:0],
        np.resize(array, 300),
        array.astype(str),
    ]
    options += [np.zeros_like(array), np.ones(array.shape, int), np.array("x"), np.array(0.5)]
    if array.dtype.kind != "U":
        options += [-array, array + 300, array.astype(float), array * math.nan, array.astype(float) * 1e30]
    mutated = arrays | {name: random.choice(options)}
    return {key: value for key, value in mutated.items() if key != name or random.random() < 0.9}


def generate_image_file(random, size):
    """Encode a valid image in a random mode, with blocks or noise of a few levels."""
    rng = np.random.default_rng(random.getrandbits(32))
    mode = random.choice(["1", "L", "LA", "P", "P", "RGB", "RGBA", "CMYK", "I;16", "I", "F"])
    choices = {"I;16": [0, 1, 255, 300, 65535], "I": [0, 1, -5, 2**31 - 1], "F": [0, 0.4, 1, 1e30, math.nan]}
    levels = random.choices(
        choices.get(mode, [0, 0, 1, 2, 128, 254, 255, *random.randbytes(3)]), k=random.randint(1, 12)
    )
    side, bands = random.choice([1, 3, 16]), Image.getmodebands(mode)
    blocks = rng.choice(levels, (size[1], size[0], bands)).repeat(side, 0).repeat(side, 1)
    pixels = blocks[: size[1], : size[0]].astype({"I;16": "<u2", "I": "i4", "F": "f4"}.get(mode, "u1"))
    image, options = Image.frombytes(mode, size, pixels.tobytes()), {}
    if mode == "P":
        image.putpalette(random.randbytes(3 * random.choice([1, 2, 256])))
        options = random.choice([{}, {"transparency": random.choice([0, 1, 255])}])
    formats = ["TIFF"] + ["PNG"] * 3 * (mode not in ("CMYK", "I", "F")) + ["JPEG"] * (mode in ("L", "RGB"))
    encoded = io.BytesIO()
    image.save(encoded, random.choice(formats), **options)
    return encoded.getvalue()
