"""Why a grammar cannot spell a phenotype: of all the dead ends, the one that came furthest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from wattnas.spaces.derivation.goals import Goal
from wattnas.spaces.parameter import Parameter

Offer = Parameter | str
"""What a grammar has for a key: a range, or one value."""


class Obstacles:
    """At one position, wrong keys tell more than a misplaced layer, and that more than its kind."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[int, float], str] = {}
        self._kinds: defaultdict[int, dict[str, None]] = defaultdict(dict)

    def other_kind(self, position: int, kind: str) -> None:
        self._kinds[position][kind] = None
        self._reasons[position, 0] = f"only {_either(self._kinds[position])} can stand there"

    def misplaced(self, position: int, reason: str) -> None:
        self._reasons.setdefault((position, 1), reason)

    def wrong_keys(
        self, position: int, goal: Goal, keys: Collection[str], offers: Mapping[str, list[Offer]]
    ) -> None:
        in_order = [key for key in dict.fromkeys([*goal.tokens, *offers]) if key in keys]
        reasons = (_complaint(goal, key, offers.get(key, [])) for key in in_order[:3])
        self._reasons.setdefault((position, 1 + 1 / len(keys)), "; ".join(reasons))

    def furthest(self) -> tuple[int, str]:
        """The position and the reason."""
        if not self._reasons:
            return 0, "the structure has no place for it"
        position, rank = max(self._reasons)
        return position, self._reasons[position, rank]


def _complaint(goal: Goal, key: str, offers: list[Offer]) -> str:
    token = f"{key}:{goal.value(key)}"
    choices = _either(dict.fromkeys(map(_describe, offers)))
    if not goal.value(key):
        return f"{key} has to be {choices}"
    if not offers:
        return f"it has no way to say {token}"
    if any(_covers(offer, goal, key) for offer in offers):
        return f"it has {token} only together with other values"
    ranges = any(isinstance(offer, Parameter) for offer in offers)
    return f"{token} is {'outside' if ranges else 'not'} {choices}"


def _covers(offer: Offer, goal: Goal, key: str) -> bool:
    if isinstance(offer, str):
        return goal.accepts(key, offer)
    numbers = goal.numbers(key)
    return bool(numbers) and all(offer.nearest(number) == number for number in numbers)


def _describe(offer: Offer) -> str:
    if isinstance(offer, str):
        return offer
    high = "the last hidden layer" if offer.high is None else f"{offer.high:g}"
    steps = f" in steps of {offer.step}" if offer.step not in (None, 1) else ""
    return f"{offer.low:g} to {high}{steps}"


def _either(words: Iterable[str]) -> str:
    return " or ".join(", ".join(words).rsplit(", ", 1))
