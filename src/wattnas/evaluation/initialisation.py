"""The weights that a new candidate starts from."""

from wattnas.runs.folder import stage_weights
from wattnas.runs.journal import Journal
from wattnas.runs.records import Candidate


def nearest_donor(journal: Journal, candidate: Candidate) -> tuple[str, bytes] | None:
    """Return the architecture and the weights of the nearest ancestor whose weights are kept."""
    while candidate.parent is not None:
        candidate = journal.candidates[candidate.parent]
        if weights := journal.read(stage_weights(candidate)):
            return candidate.design.architecture, weights
    return None
