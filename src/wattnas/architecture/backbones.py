"""Networks that come with weights from ImageNet, spelled in our own layers."""

import re
from dataclasses import dataclass

from wattnas.errors import UserError, suggest

LICENCE = "Apache-2.0. The weights were trained on ImageNet, whose own terms are for research."


@dataclass(frozen=True)
class Backbone:
    """A stem, then `blocks`, and then the `head` that it was trained with.

    Its weights are `model.safetensors` of the Hugging Face `repository`, with the sum `sha256`.
    """

    repository: str
    sha256: str
    stem: str
    blocks: tuple[str, ...]
    head: str

    @property
    def phenotype(self) -> str:
        """The whole network, as it was published."""
        return " ".join([self.stem, *self.blocks, "layer:pool-global", self.head, "layer:fc"])


def _conv(width: int, side: int, stride: int, act: str) -> str:
    return f"layer:conv-norm num-filters:{width} filter-shape:{side} stride:{stride} act:{act}"


def _inverted(act: str, *rows: tuple[int, ...]) -> list[str]:
    """Spell one block for each row of numbers. A zero leaves its part of the block out."""
    keys = "num-filters", "hidden", "filter-shape", "stride", "squeeze", "first-filter"
    spelled = (zip(keys, row, strict=False) for row in rows)
    options = (" ".join(f"{key}:{value}" for key, value in each) for each in spelled)
    return [f"layer:inverted {each} act:{act}" for each in options]


BACKBONES = {
    "mobilenetv3-small": Backbone(
        "timm/mobilenetv3_small_100.lamb_in1k",
        "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
        _conv(16, 3, 2, "hard_swish"),
        (
            *_inverted("relu", (16, 0, 3, 2, 8), (24, 72, 3, 2), (24, 88, 3, 1)),
            *_inverted("hard_swish", (40, 96, 5, 2, 24), *[(40, 240, 5, 1, 64)] * 2),
            *_inverted("hard_swish", (48, 120, 5, 1, 32), (48, 144, 5, 1, 40)),
            *_inverted("hard_swish", (96, 288, 5, 2, 72), *[(96, 576, 5, 1, 144)] * 2),
            _conv(576, 1, 1, "hard_swish"),
        ),
        "layer:fc num-units:1024 act:hard_swish",
    ),
    "mobilenetv3-large": Backbone(
        "timm/mobilenetv3_large_100.ra_in1k",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        _conv(16, 3, 2, "hard_swish"),
        (
            *_inverted("relu", (16, 0, 3, 1), (24, 64, 3, 2), (24, 72, 3, 1)),
            *_inverted("relu", (40, 72, 5, 2, 24), *[(40, 120, 5, 1, 32)] * 2),
            *_inverted("hard_swish", (80, 240, 3, 2), (80, 200, 3, 1), *[(80, 184, 3, 1)] * 2),
            *_inverted("hard_swish", (112, 480, 3, 1, 120), (112, 672, 3, 1, 168)),
            *_inverted("hard_swish", (160, 672, 5, 2, 168), *[(160, 960, 5, 1, 240)] * 2),
            _conv(960, 1, 1, "hard_swish"),
        ),
        "layer:fc num-units:1280 act:hard_swish",
    ),
    "mobilenetv4-small": Backbone(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        _conv(32, 3, 2, "relu"),
        (
            *(_conv(32, 3, 2, "relu"), _conv(32, 1, 1, "relu")),
            *(_conv(96, 3, 2, "relu"), _conv(64, 1, 1, "relu")),
            *_inverted("relu", (96, 192, 5, 2, 0, 5), *[(96, 192, 3, 1)] * 4),
            *_inverted("relu", (96, 384, 0, 1, 0, 3), (128, 576, 3, 2, 0, 3)),
            *_inverted("relu", (128, 512, 5, 1, 0, 5), (128, 512, 5, 1), (128, 384, 5, 1)),
            *_inverted("relu", *[(128, 512, 3, 1)] * 2),
            _conv(960, 1, 1, "relu"),
        ),
        _conv(1280, 1, 1, "relu"),
    ),
}


def backbone_named(name: str) -> Backbone:
    if name not in BACKBONES:
        raise UserError(f"There is no backbone named {name}. {suggest(name, BACKBONES)}")
    return BACKBONES[name]


def backbone_of(phenotype: str) -> str | None:
    """Return the name of the backbone whose weights a phenotype starts from, if it has one."""
    match = re.search(r"learning:fine-tune\b.*?\bbackbone:([\w-]+)", phenotype.lower(), re.DOTALL)
    return match[1] if match else None


def spelled_out(network: str) -> str:
    """Return the phenotype that `NAME` or `NAME:BLOCKS` stands for; any other text stays as it is.

    It is the backbone's stem and first blocks under a new head. The first quarter stays frozen.
    """
    if not (match := re.fullmatch(r"(?!layer:)([\w-]+)(?::(\d{1,9}))?", network.strip().lower())):
        return network
    backbone = backbone_named(name := match[1])
    count = int(match[2] or len(backbone.blocks))
    if not 1 <= count <= len(backbone.blocks):
        raise UserError(f"{name} has {len(backbone.blocks)} blocks. Keep 1 to that many.")
    layers = backbone.stem, *backbone.blocks[:count], "layer:pool-global", "layer:fc"
    return f"{' '.join(layers)} learning:fine-tune backbone:{name} frozen:{1 + count // 4}"
