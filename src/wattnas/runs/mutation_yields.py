"""What each mutation has achieved in a run, judged on the first stage of training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from wattnas.runs.records import Candidate, Cost, cost_of


@dataclass(frozen=True)
class Yield:
    """The counts of a mutation's `children`, and of those that were `valid` (trained without
    failure), `survived` (joined the front as it then was) and `improved` (beat their parent).
    """

    children: int
    valid: int
    survived: int
    improved: int


def mutation_yields(candidates: Sequence[Candidate], cost: Cost) -> dict[str, Yield]:
    outcomes: dict[str, list[tuple[bool, bool, bool]]] = defaultdict(list)
    front: list[tuple[float, float]] = []
    for child in candidates:
        survived = improved = False
        if child.stages:
            accuracy = child.stages[0].valid_accuracy
            price = cost_of(cost, child.design, child.energy)
            if price is not None and not any(a >= accuracy and p <= price for a, p in front):
                survived = True
                front = [(a, p) for a, p in front if a > accuracy or p < price]
                front.append((accuracy, price))
            if child.parent is not None and (parents := candidates[child.parent].stages):
                improved = accuracy > parents[0].valid_accuracy
        for name in set(child.design.mutations) if child.parent is not None else ():
            outcomes[name].append((bool(child.stages), survived, improved))
    return {
        name: Yield(len(rows), *map(sum, zip(*rows, strict=True)))
        for name, rows in sorted(outcomes.items())
    }
