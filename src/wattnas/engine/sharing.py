"""How finalists share the workers until a deadline."""

from collections.abc import Mapping


def share_out(
    total: float, needs: Mapping[int, float], caps: Mapping[int, float]
) -> dict[int, float]:
    """Divide `total` in proportion to `needs`. What a cap holds back goes to the others."""
    shares: dict[int, float] = {}
    waiting = sorted(needs, key=lambda key: caps[key] / needs[key])
    for position, key in enumerate(waiting):
        fair = total * needs[key] / sum(needs[other] for other in waiting[position:])
        shares[key] = max(min(fair, caps[key]), 0.0)
        total -= shares[key]
    return shares


def next_in_line(seconds: Mapping[int, float], seconds_left: float, piece: float) -> int:
    """The longest job that cannot wait for another piece; or else the shortest, to have it safe."""
    longest = max(seconds, key=seconds.__getitem__)
    urgent = seconds[longest] + 2 * piece >= seconds_left
    return longest if urgent else min(seconds, key=seconds.__getitem__)
