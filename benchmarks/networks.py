"""The fixed networks that the benchmarks compare with, in a shorthand.

`c16` is a 3x3 conv-BN-ReLU with 16 channels and `s16` a separable one. `/2` after either gives it
stride 2, and `p` a 2x2 max pool. Each network ends in one dense layer.
"""

import re

FIXED = ["c16/2 c24/2", "c32/2 s32 s64/2 s64", "c16p c32p c32", "c32p c48 c48p c64 c64"]

REFERENCE = (
    "layer:conv num-filters:32 filter-shape:5 act:relu layer:pool-max kernel-size:2 stride:2 "
    "layer:conv num-filters:64 filter-shape:5 act:relu layer:pool-max kernel-size:2 stride:2 "
    "layer:fc num-units:1024 act:relu layer:dropout rate:0.4 layer:fc"
)
"""The two-convolution network of Fashion-MNIST's README."""


def blocks(shorthand):
    """(kind, channels, down) for each block."""
    kinds, downs = {"c": "conv-block", "s": "separable"}, {"": "none", "p": "pool", "/2": "stride"}
    found = re.findall(r"([cs])(\d+)(p|/2|)", shorthand)
    return [(kinds[kind], int(channels), downs[down]) for kind, channels, down in found]


def hidden_layers(shorthand):
    return " ".join("layer:{} num-filters:{} down:{}".format(*block) for block in blocks(shorthand))
