"""The weights that a new candidate starts from."""

from dataclasses import replace

from wattnas.architecture.backbones import backbone_of
from wattnas.budget.plan import BudgetPlan
from wattnas.engine.evaluator import START_MODEL_ID
from wattnas.errors import UserError
from wattnas.runs.folder import stage_weights
from wattnas.runs.journal import Journal
from wattnas.runs.records import Candidate
from wattnas.spaces.backbone_space import START_MODEL
from wattnas.spaces.space import Design
from wattnas.training.pretrained import pretrained
from wattnas.workers.train_worker import TrainJob

Donor = tuple[str, bytes]
"""An architecture and its weights."""


def nearest_donor(journal: Journal, candidate: Candidate) -> Donor | None:
    """Return the nearest ancestor whose weights are kept."""
    while candidate.parent is not None:
        candidate = journal.candidates[candidate.parent]
        if donor := _as_donor(journal, candidate):
            return donor
    return None


def backbone_donor(plan: BudgetPlan, name: str) -> Donor | None:
    """Return the whole backbone of this name, which may be the run's start model."""
    if name == START_MODEL:
        return _as_donor(plan.journal, plan.journal.candidates[START_MODEL_ID])
    return pretrained(name, plan.data.resize.shape, len(plan.data.classes))


def from_its_backbone(job: TrainJob, design: Design, plan: BudgetPlan) -> TrainJob:
    """Have a job without weights start from its backbone, if any, under a closed-form head."""
    name = design.backbone or backbone_of(design.architecture)
    if job.weights or job.donor or not (name or "learning:fine-tune" in design.architecture):
        return job
    if not name:
        raise UserError(
            "learning:fine-tune needs trained weights. Add backbone:NAME, or use --start-from."
        )
    return replace(job, donor=backbone_donor(plan, name), head_images=plan.head_images)


def _as_donor(journal: Journal, candidate: Candidate) -> Donor | None:
    weights = journal.read(stage_weights(candidate))
    return (candidate.design.architecture, weights) if weights else None
