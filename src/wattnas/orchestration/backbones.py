"""Which trained networks a search cuts and fine-tunes, and at which size it keeps its images."""

import logging
import math

from wattnas.architecture.backbones import BACKBONES
from wattnas.architecture.network import Architecture
from wattnas.architecture.operations import plane
from wattnas.budget.plan import BudgetPlan
from wattnas.data.images import ImageData
from wattnas.data.readers.collection import AtMost, Size
from wattnas.engine.strategies.base import STRATEGIES
from wattnas.errors import UserError
from wattnas.settings.model import AUTO, NONE, Settings
from wattnas.spaces import input_sizes
from wattnas.spaces.backbone_space import START_MODEL, BackboneSpace, Source
from wattnas.spaces.space import Design
from wattnas.training.pretrained import DownloadError, fetch_backbone

logger = logging.getLogger(__name__)

_SIDE_THAT_MAY_BE_REDUCED = 128  # Very many photos are kept at this size, and none below it.


def has_default_space(settings: Settings) -> bool:
    """Return whether the user leaves the space to the search, which then also varies the size."""
    own = settings.grammar, settings.structure, settings.preset, settings.module_archive
    return not (any(own) or _evolves_a_grammar(settings))


def wanted_backbones(settings: Settings) -> tuple[str, ...]:
    if settings.backbones == (AUTO,):
        return tuple(BACKBONES) if has_default_space(settings) else ()
    if settings.backbones != (NONE,) and _evolves_a_grammar(settings):
        raise UserError(
            f"The strategy {settings.strategy} evolves a grammar. Leave out --backbones."
        )
    return () if settings.backbones == (NONE,) else settings.backbones


def working_size(settings: Settings) -> Size | None:
    """Return the size at which a search keeps its images: the one that its largest input needs."""
    if settings.size:
        return settings.size
    if wanted_backbones(settings) or (settings.start_from and has_default_space(settings)):
        return AtMost(max(input_sizes.SIDES_OF_A_BACKBONE))
    return AtMost(max(input_sizes.SIDES_FROM_SCRATCH)) if has_default_space(settings) else None


def fetched_backbones(settings: Settings, data: ImageData) -> tuple[str, ...]:
    """Return the backbones of a new run, once their weights are here."""
    names, is_auto = wanted_backbones(settings), settings.backbones == (AUTO,)
    if names and not input_sizes.backbone_sizes(data.resize.shape):
        if is_auto:
            return ()
        raise UserError("The images are too small for a backbone. Give a --size of 32 or more.")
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


def backbone_space(plan: BudgetPlan, start: Design | None) -> BackboneSpace | None:
    """Return the space of the run's backbones, and of `start` if that is searched as one."""
    settings, shape = plan.settings, plan.data.resize.shape
    reduced_from = input_sizes.USUAL_SIDE if settings.start_from else _SIDE_THAT_MAY_BE_REDUCED
    sizes = input_sizes.backbone_sizes(shape, is_whole=max(shape[:2]) < reduced_from)
    pinned = [plane(shape)] if settings.size or not sizes else []

    def parsed(text: str) -> Architecture:
        return Architecture.parse(text, shape, len(plan.data.classes))

    sources = {}
    for name in plan.journal.header.backbones:
        fetch_backbone(name)
        text = f"{BACKBONES[name].phenotype} learning:fine-tune backbone:{name} input_size:224x224"
        sources[name] = Source(parsed(text), pinned or sizes)
    if start:
        own = plane((architecture := parsed(start.architecture)).image_shape)
        smaller = [size for size in sizes if math.prod(size) < math.prod(own)]
        sources[START_MODEL] = Source(architecture, pinned or [*smaller, own])
    if not sources:
        return None
    return BackboneSpace(sources, plan.affordable_fine_tuning(), bool(settings.partition))


def _evolves_a_grammar(settings: Settings) -> bool:
    return settings.strategy in STRATEGIES and STRATEGIES[settings.strategy].equal_stages
