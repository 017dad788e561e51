"""How training images are varied."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Augmentation:
    """Each image is shifted by up to `shift` pixels each way, and half are mirrored left to right.

    The others are shares. `crop` cuts up to so much off the height and the width. `brightness`,
    `contrast` and `colour`, which is the saturation, each rise or fall by up to so much.
    """

    shift: int = 0
    mirror: bool = False
    crop: float = 0.0
    brightness: float = 0.0
    contrast: float = 0.0
    colour: float = 0.0

    def __post_init__(self) -> None:
        if self.shift < 0:
            raise ValueError("shift should be 0 or more")
        for name, share in self._shares.items():
            if not 0 <= share < 1:
                raise ValueError(f"{name} should be from 0 to under 1")

    def __str__(self) -> str:
        parts = [f"shifts of up to {self.shift} px"] if self.shift else []
        parts += ["mirroring"] if self.mirror else []
        parts += [f"{name} by up to {share:.0%}" for name, share in self._shares.items() if share]
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "none"

    @property
    def _shares(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("crop", "brightness", "contrast", "colour")}


FOR_PHOTOS = Augmentation(mirror=True, crop=0.35, brightness=0.45, contrast=0.2, colour=0.2)
"""The changes of framing and light that a model meets in the field."""


def are_photos(shape: tuple[int, int, int]) -> bool:
    """Return whether images of this working size are taken for photos. Small grey ones are not."""
    height, width, channels = shape
    return max(height, width) >= (32 if channels == 3 else 64)
