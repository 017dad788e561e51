"""The generations of a run, each as it was when it ended."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from wattnas.runs.records import Candidate


def generations(candidates: Sequence[Candidate]) -> dict[int, list[Candidate]]:
    """Return each generation's members in order of id, without their later training.

    A member was trained in that generation, or is the parent of a candidate that was born in it.
    """
    members: dict[int, set[int]] = defaultdict(set)
    for each in candidates:
        for number in (each.generation, *(stage.generation for stage in each.stages)):
            if number is not None:
                members[number].add(each.id)
        if each.born is not None and each.parent is not None:
            members[each.born].add(each.parent)
    return {
        number: [_as_of(number, candidates[at]) for at in sorted(members[number])]
        for number in sorted(members)
    }


def _as_of(generation: int, candidate: Candidate) -> Candidate:
    stages = tuple(each for each in candidate.stages if (each.generation or 0) <= generation)
    failure = candidate.failure if (candidate.generation or 0) <= generation else None
    return replace(candidate, stages=stages, failure=failure, final=None)
