"""What the settings leave a search to choose: its space, backbones and sizes."""

from wattnas.architecture.backbones import BACKBONES
from wattnas.data.readers.collection import AtMost, Size
from wattnas.engine.strategies.base import STRATEGIES
from wattnas.errors import UserError
from wattnas.settings.files import read_text
from wattnas.settings.model import AUTO, NONE, Settings
from wattnas.spaces import input_sizes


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
    has_own_sizes = settings.grammar and input_sizes.SIZE_RULE in read_text(settings.grammar)
    if wanted_backbones(settings) or settings.start_from or has_own_sizes:
        return AtMost(max(input_sizes.SIDES_OF_A_BACKBONE))
    return AtMost(max(input_sizes.SIDES_FROM_SCRATCH)) if has_default_space(settings) else None


def _evolves_a_grammar(settings: Settings) -> bool:
    return settings.strategy in STRATEGIES and STRATEGIES[settings.strategy].equal_stages
