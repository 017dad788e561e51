"""How training images are varied."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Augmentation:
    """Shifts of up to `shift` pixels each way, and left-right mirroring."""

    shift: int = 0
    mirror: bool = False

    def __post_init__(self) -> None:
        if self.shift < 0:
            raise ValueError("shift should be 0 or more")

    def __str__(self) -> str:
        parts = [f"shifts of up to {self.shift} px"] if self.shift else []
        return " and ".join([*parts, "mirroring"] if self.mirror else parts) or "none"
