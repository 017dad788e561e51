"""Which trained networks a search cuts and fine-tunes."""

import logging
import math

from wattnas.architecture.backbones import BACKBONES
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import plane
from wattnas.budget.plan import BudgetPlan
from wattnas.data.images import ImageData
from wattnas.data.pixels.resize import ResizeRule
from wattnas.errors import UserError
from wattnas.orchestration.scope import wanted_backbones
from wattnas.runs.run import RunRecord
from wattnas.settings.model import AUTO, Settings
from wattnas.spaces import input_sizes
from wattnas.spaces.backbone_space import START_MODEL, BackboneSpace, Source
from wattnas.spaces.space import Design
from wattnas.training.pretrained import DownloadError, fetch_backbone

logger = logging.getLogger(__name__)

_SIDE_THAT_MAY_BE_REDUCED = 128  # Very many photos are kept at this size, and none below it.


def fetched_backbones(settings: Settings, data: ImageData) -> tuple[str, ...]:
    """Return the backbones of a new run, once their weights are here."""
    names, is_auto = wanted_backbones(settings), settings.backbones == (AUTO,)
    if names and not input_sizes.backbone_sizes(data.resize.shape):
        if is_auto:
            return ()
        least = input_sizes.SMALLEST_FOR_A_BACKBONE
        raise UserError(
            f"The images are too small for a backbone. Give a --size of {least} or more."
        )
    for count, name in enumerate(names):
        try:
            fetch_backbone(name)
        except DownloadError:
            if not is_auto:
                raise
            rest = f"uses only {', '.join(names[:count])}" if count else "trains from scratch"
            logger.warning(f"Pretrained weights cannot be downloaded, so this search {rest}.")
            return names[:count]
    return names


def fetch_again(settings: Settings, run: RunRecord) -> None:
    """Make sure of the weights of a run's backbones. Say so if it was started without any."""
    for name in run.header.backbones:
        fetch_backbone(name)
    rule = run.header.data.resize and ResizeRule.from_json(run.header.data.resize)
    could_use = rule and input_sizes.backbone_sizes(rule.shape) and wanted_backbones(settings)
    if could_use and not run.header.backbones:
        logger.warning(
            f"{run.folder} was started without backbones. To try them, choose a new --out."
        )


def backbone_space(plan: BudgetPlan, start: Design | None) -> BackboneSpace | None:
    """Return the space of the run's backbones, and of `start` if that is searched as one."""
    settings, shape = plan.settings, plan.data.resize.shape
    reduced_from = input_sizes.USUAL_SIDE if settings.start_from else _SIDE_THAT_MAY_BE_REDUCED
    sizes = input_sizes.backbone_sizes(shape, may_enlarge=max(shape[:2]) < reduced_from)
    pinned = [plane(shape)] if settings.size or not sizes else []

    def parsed(text: str) -> Architecture:
        return Architecture.parse(text, shape, len(plan.data.classes))

    sources = {}
    for name in plan.journal.header.backbones:
        text = f"{BACKBONES[name].phenotype} learning:fine-tune backbone:{name} input_size:224x224"
        sources[name] = Source(parsed(text), pinned or sizes)
    if start:
        own = plane((architecture := parsed(start.architecture)).image_shape)
        smaller = [size for size in sizes if math.prod(size) < math.prod(own)]
        sources[START_MODEL] = Source(architecture, pinned or [*smaller, own])
    if not sources:
        return None
    return BackboneSpace(sources, plan.affordable_fine_tuning(), bool(settings.partition))
