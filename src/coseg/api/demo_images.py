"""The demo's images: cups and coins that are cut out of photos and pasted onto other photos."""

from collections.abc import Iterator

from PIL import Image, ImageDraw, ImageFilter, ImageOps
from skimage import data

CREDITS = """\
These pictures are composed. Their parts were cut, scaled and tinted from photos that scikit-image ships:

Coffee cup and table: Rachel Michetti, CC0.
Coins from Pompeii: Brooklyn Museum Collection, no known copyright restrictions.
Cat: Stefan van der Walt, CC0.
Bricks and gravel: CC0Textures, CC0.
Grass: linolafett, CC0.
Launch pad: SpaceX, public domain.
Hubble eXtreme Deep Field: NASA, public domain.
"""

_SIZE = (600, 450)
_COINS = ((335, 44, 28), (347, 186, 31), (46, 260, 27), (172, 261, 27), (271, 119, 24), (213, 193, 23))
"""The center x, center y and radius of some coins in scikit-image's photo."""
# Each placement is a center x, a center y, a width, and an angle in degrees.
_SCENES: dict[str, dict[str, list[tuple[int, int, int, int]]]] = {
    "grass": {"cups": [(170, 250, 250, 6), (440, 170, 200, -10)], "coins": []},
    "bricks": {"cups": [(380, 240, 300, -4)], "coins": [(110, 330, 120, 20)]},
    "launch pad": {"cups": [(170, 170, 220, 18)], "coins": []},
    "table": {"cups": [], "coins": [(140, 150, 140, 0), (330, 310, 130, -30), (480, 140, 120, 15)]},
    "gravel": {"cups": [(200, 210, 290, 0)], "coins": [(470, 320, 130, -15)]},
    "galaxies": {"cups": [(130, 120, 180, -25), (310, 320, 210, 8), (490, 140, 160, 30)], "coins": []},
    "lawn": {"cups": [], "coins": [(190, 270, 150, 10), (420, 170, 140, -20)]},
    "path": {"cups": [], "coins": [(300, 220, 180, -10)]},
    "cat": {"cups": [], "coins": []},
}


def compose_images() -> Iterator[tuple[str, Image.Image]]:
    """Yield each image with its name. One contains neither class."""
    backgrounds, cup, coins = _load_backgrounds(), _extract_cup(), _extract_coins()
    coin_count = 0
    for name, scene in _SCENES.items():
        image = ImageOps.fit(backgrounds[name], _SIZE, Image.Resampling.LANCZOS)
        for index, placement in enumerate(scene["cups"]):
            _paste_cutout(image, ImageOps.mirror(cup) if index % 2 else cup, *placement)
        for placement in scene["coins"]:
            _paste_cutout(image, coins[coin_count % len(coins)], *placement)
            coin_count += 1
        yield name, image


def _load_backgrounds() -> dict[str, Image.Image]:
    grass = Image.fromarray(data.grass())
    return {
        "grass": ImageOps.colorize(grass, "#0c2408", "#b4dc78"),
        "lawn": ImageOps.colorize(grass.rotate(90).crop((0, 0, 360, 360)), "#101c08", "#9cc060"),
        "bricks": ImageOps.colorize(Image.fromarray(data.brick()), "#101c30", "#e8f0f8"),
        "gravel": ImageOps.colorize(Image.fromarray(data.gravel()), "#141820", "#d8dce0"),
        "path": ImageOps.colorize(Image.fromarray(data.brick()).rotate(90), "#200c08", "#f0c8b8"),
        "launch pad": Image.fromarray(data.rocket()),
        "galaxies": Image.fromarray(data.hubble_deep_field()),
        "table": Image.fromarray(data.coffee()).crop((485, 0, 600, 160)).rotate(90, expand=True),
        "cat": Image.fromarray(data.chelsea()),
    }


def _extract_cup() -> Image.Image:
    source = Image.fromarray(data.coffee())
    mask = Image.new("L", source.size)
    draw = ImageDraw.Draw(mask)
    draw.ellipse((78, 58, 478, 389), fill=255)
    draw.ellipse((174, 19, 407, 202), fill=255)
    draw.polygon([(400, 71), (414, 68), (424, 77), (417, 103), (400, 110)], fill=255)
    return _create_cutout(source, mask)


def _extract_coins() -> list[Image.Image]:
    source = ImageOps.colorize(Image.fromarray(data.coins()), "#1c1000", "#fff4c0", mid="#b08828")
    coins = []
    for x, y, radius in _COINS:
        mask = Image.new("L", source.size)
        ImageDraw.Draw(mask).circle((x, y), radius - 1, fill=255)
        coins.append(_create_cutout(source, mask))
    return coins


def _create_cutout(source: Image.Image, mask: Image.Image) -> Image.Image:
    cutout = source.copy()
    cutout.putalpha(mask.filter(ImageFilter.GaussianBlur(0.7)))
    return cutout.crop(cutout.getbbox())


def _paste_cutout(image: Image.Image, cutout: Image.Image, x: int, y: int, width: int, angle: int) -> None:
    cutout = ImageOps.scale(cutout, width / cutout.width, Image.Resampling.LANCZOS)
    cutout = cutout.rotate(angle, Image.Resampling.BICUBIC, expand=True)
    image.paste(cutout, (x - cutout.width // 2, y - cutout.height // 2), cutout)
