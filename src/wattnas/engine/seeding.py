"""The model that a search starts from: a candidate of a run, a phenotype, or any ONNX file."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import safetensors.numpy
from safetensors import SafetensorError

from wattnas.architecture.network import Architecture
from wattnas.architecture.phenotype import is_phenotype
from wattnas.data.images import ImageData
from wattnas.engine.opening import settings_of
from wattnas.engine.settings import Settings, read_text
from wattnas.engine.space import build_space, grammar_name, has_own_grammar
from wattnas.errors import UserError
from wattnas.runs import folder as files
from wattnas.runs.run import Run
from wattnas.spaces.derivation import derive
from wattnas.spaces.grammar_space import GrammarSpace, describe
from wattnas.spaces.seed_grammar import grammar_around
from wattnas.spaces.space import Design
from wattnas.training.adoption import adopt_onnx, check_weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Seed:
    """`design` has a genotype in the grammar whose text is `grammar`."""

    design: Design
    weights: bytes | None
    grammar: str


_Model = tuple[Architecture, bytes | None]


def with_the_seeds_split(settings: Settings, folder: Path) -> Settings:
    """A model of another run has seen that run's training images, so they stay training images."""
    if not settings.start_from:
        return settings
    origin = folder if files.has_results(folder) else _run_and_id(settings)[0]
    theirs = _split_of(settings_of(Run.open(origin)) if files.is_run(origin) else settings)
    open_ = {name: value for name, value in theirs.items() if getattr(settings, name) is None}
    return settings.model_copy(update=open_)


def _split_of(settings: Settings) -> dict[str, object]:
    shares = settings.model_dump(include={"valid_fraction", "test_fraction", "size"})
    return shares | {"split_seed": settings.splitting_seed}


def read_seed(settings: Settings, data: ImageData, grammar: str) -> Seed:
    """`grammar` is the text that the settings name."""
    architecture, weights = _read_model(settings, data)
    grammar, design = _in_a_grammar(architecture, settings, data, grammar)
    if not weights:
        return Seed(design, None, grammar)
    check_weights(architecture, weights)
    # Its genotype may have gained an early output, which only its descendants get to train.
    return Seed(replace(describe(architecture), genotype=design.genotype), weights, grammar)


def _read_model(settings: Settings, data: ImageData) -> _Model:
    text, path = str(settings.start_from).strip(), Path(str(settings.start_from)).expanduser()
    folder, number = _run_and_id(settings)
    is_spelled_out = is_phenotype(text)
    has_weights = not is_spelled_out and (files.is_run(folder) or path.suffix.lower() == ".onnx")
    if has_weights and settings.start_weights:
        raise UserError(f"{text} has its own weights. --weights goes with a phenotype.")
    if has_weights and files.is_run(folder):
        return _from_run(Run.open(folder), number, settings, data)
    if has_weights:
        _warn_of_seen_images(text)
        return adopt_onnx(path, data)
    if not is_spelled_out and not path.is_file():
        raise UserError(
            f"Cannot start from {text}. Give an ONNX file, a run, RUN:ID, "
            "or a phenotype (layer:conv ...) as text or in a file."
        )
    architecture = _parse(text if is_spelled_out else read_text(path), data)
    return architecture, _read_weights(settings.start_weights) if settings.start_weights else None


def _run_and_id(settings: Settings) -> tuple[Path, int | None]:
    text = str(settings.start_from)
    if is_phenotype(text):
        return Path(files.DATABASE), None  # no run, and no name that is too long for a path
    match = re.fullmatch(r"(.+):([0-9]{1,9})", text)
    return (
        (Path(match[1]).expanduser(), int(match[2])) if match else (Path(text).expanduser(), None)
    )


def _from_run(run: Run, number: int | None, settings: Settings, data: ImageData) -> _Model:
    if number is None and not run.front:
        raise UserError(f"{run.folder} has no model yet. Name a candidate, as in {run.folder}:0.")
    candidate = run.front[-1] if number is None else run.candidate(number)
    facts, design = run.header.data, candidate.design
    weights = files.read_file(run.folder, files.latest_weights(candidate), run.ledger)
    if weights and (facts.classes, facts.resize) != (data.classes, data.resize.to_json()):
        raise UserError(
            f"{run.folder} was trained on other classes or another size of image. "
            "To start from its network alone, give the phenotype that `wattnas show --json` prints."
        )
    theirs = settings_of(run)
    same_split = (facts.fingerprint, _split_of(theirs)) == (data.fingerprint, _split_of(settings))
    if not weights:
        logger.warning(
            f"{run.folder} has no weights of candidate {candidate.id}: it trains afresh."
        )
    elif theirs.start_from or not same_split:
        _warn_of_seen_images(str(run.folder))
    return _parse(design.architecture, data), weights


def _read_weights(path: Path) -> bytes:
    try:
        safetensors.numpy.load(content := path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except SafetensorError:
        raise UserError(
            f"{path} is not a safetensors file. Export other weights, with their model, to ONNX."
        ) from None
    _warn_of_seen_images(str(path))
    return content


def _warn_of_seen_images(name: str) -> None:
    logger.warning(
        f"If {name} was trained on images that this run validates or tests on, those scores "
        "are too high. Give such data with its own val and test splits."
    )


def _in_a_grammar(
    architecture: Architecture, settings: Settings, data: ImageData, grammar: str
) -> tuple[str, Design]:
    """A built-in grammar that cannot spell the seed gets rules that can."""

    def derived(space: GrammarSpace) -> Design:
        rng, shape = Random(settings.seed), space.image_shape
        genotype = derive(str(architecture), space.grammar, space.structure, rng, shape)
        return space.design(replace(genotype, seeded=True))

    space = build_space(grammar, settings, data)
    try:
        return grammar, derived(space)
    except UserError:
        if has_own_grammar(settings):
            raise
    logger.info(f"{grammar_name(settings)} cannot spell the seed, so rules are added for it.")
    rules, structure = grammar_around(architecture)
    grammar = f"{grammar}\n{rules}"
    return grammar, derived(
        build_space(grammar, settings.model_copy(update={"structure": structure}), data)
    )


def _parse(text: str, data: ImageData) -> Architecture:
    return Architecture.parse(text, data.resize.shape, len(data.classes))
