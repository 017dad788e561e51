"""The model that a search starts from: a candidate of a run, a phenotype, or any ONNX file."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from wattnas.architecture.network import Architecture
from wattnas.architecture.phenotype import is_phenotype
from wattnas.data.collection import choose_rule
from wattnas.data.images import ImageData
from wattnas.data.resize import ResizeRule
from wattnas.engine.run_data import load_for_settings, split_record_of
from wattnas.engine.settings import MAX_CHARACTERS, Settings, read_text, settings_of
from wattnas.engine.space import build_space, grammar_name, has_own_grammar
from wattnas.errors import UserError
from wattnas.inference.formats import refuse_other_formats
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
    """`design` has a genotype in the grammar whose text is `grammar`.

    `doubt` says why the scores of these weights may be too high.
    """

    design: Design
    weights: bytes | None
    grammar: str
    doubt: str | None = None


_Model = tuple[ImageData, Architecture, bytes | None, str | None]
"""The data, the network, its weights and the doubt about them."""


def with_the_seeds_split(settings: Settings, folder: Path) -> Settings:
    """Fill in the size, the fractions and the seed of the splits from the run to start from."""
    if not settings.start_from:
        return settings
    origin = folder if files.has_results(folder) else _run_and_id(settings)[0]
    theirs = _split_of(settings_of(Run.open(origin)) if files.is_run(origin) else settings)
    open_ = {name: value for name, value in theirs.items() if getattr(settings, name) is None}
    return settings.model_copy(update=open_)


def _split_of(settings: Settings) -> dict[str, object]:
    shares = settings.model_dump(include={"valid_fraction", "test_fraction", "size"})
    return shares | {"split_seed": settings.splitting_seed}


def load_with_seed(source: Any, settings: Settings, grammar: str) -> tuple[ImageData, Seed]:
    """The images of `source`, and the model to start from. `grammar` is the settings' text."""
    data, architecture, weights, doubt = _read_model(source, settings)
    grammar, design = _in_a_grammar(architecture, settings, data, grammar)
    if not weights:
        return data, Seed(design, None, grammar)
    check_weights(architecture, weights)
    if doubt:
        logger.warning(f"Scores with these weights may be too high. {doubt}")
    # Its genotype may have gained an early output, which only its descendants get to train.
    design = replace(describe(architecture), genotype=design.genotype)
    return data, Seed(design, weights, grammar, doubt)


def _read_model(source: Any, settings: Settings) -> _Model:
    text, path = str(settings.start_from).strip(), Path(str(settings.start_from)).expanduser()
    folder, number = _run_and_id(settings)
    is_spelled_out = is_phenotype(text)
    has_weights = not is_spelled_out and (files.is_run(folder) or path.suffix.lower() == ".onnx")
    if has_weights and settings.start_weights:
        raise UserError(f"{text} has its own weights. --weights goes with a phenotype.")
    if has_weights and files.is_run(folder):
        return _from_run(source, Run.open(folder), number, settings)
    if not (has_weights or is_spelled_out):
        refuse_other_formats(path)
        if not path.is_file() or not _spells(path):
            raise UserError(
                f"Cannot start from {text}. Give an ONNX file, a run, RUN:ID, or a phenotype "
                "(layer:conv ...) as text or in a file, with any safetensors as --weights."
            )
    data = load_for_settings(source, settings)
    if has_weights:
        return data, *adopt_onnx(path, data), _unknown_training(path)
    architecture = _parse(text if is_spelled_out else read_text(path), data)
    if file := settings.start_weights:
        return data, architecture, _read_weights(file), _unknown_training(file)
    return data, architecture, None, None


def _spells(path: Path) -> bool:
    """Whether the file may hold a phenotype, and is not some framework's binary model."""
    with path.open("rb") as stream:
        return b"layer:" in stream.read(MAX_CHARACTERS).replace(b"\0", b"").lower()


def _unknown_training(model: Path) -> str:
    return f"It is unknown which images {model.name} was trained on; some may be held out here."


def _from_run(source: Any, run: Run, number: int | None, settings: Settings) -> _Model:
    """The weights have seen that run's training images, so every image keeps its split."""
    if number is None and not run.front:
        raise UserError(f"{run.folder} has no model yet. Name a candidate, as in {run.folder}:0.")
    candidate = run.front[-1] if number is None else run.candidate(number)
    facts, text = run.header.data, candidate.design.architecture
    weights = files.read_file(run.folder, files.latest_weights(candidate), run.ledger)
    earlier = split_record_of(run, source)
    if not (weights and facts.resize):
        logger.warning(
            f"{run.folder} has no weights of candidate {candidate.id}: it trains afresh."
        )
        data = load_for_settings(source, settings, earlier=earlier)
        return data, _parse(text, data), None, None

    rule = ResizeRule.from_json(facts.resize)
    if settings.size != settings_of(run).size:
        size = choose_rule([(rule.width, rule.height)], rule.channels, settings.size)
        rule = replace(rule, height=size.height, width=size.width)
    data = load_for_settings(source, settings, rule, earlier)
    architecture = _parse(text, data)
    if facts.classes != data.classes or architecture.parameters != candidate.design.parameters:
        raise UserError(
            f"{run.folder} was trained on other classes or another size of image. "
            "To start from its network alone, give the phenotype that `wattnas show --json` prints."
        )
    if earlier and not (data.findings and data.findings.has_altered_images):
        return data, architecture, weights, run.doubt(candidate)
    cause = "were cropped or tilted since" if earlier else "are unknown, as its data has changed"
    doubt = f"{run.folder.name}'s training images {cause}; some may be held out here."
    return data, architecture, weights, doubt


def _run_and_id(settings: Settings) -> tuple[Path, int | None]:
    text = str(settings.start_from)
    if is_phenotype(text):
        return Path(files.DATABASE), None  # no run, and no name that is too long for a path
    match = re.fullmatch(r"(.+):([0-9]{1,9})", text)
    return (
        (Path(match[1]).expanduser(), int(match[2])) if match else (Path(text).expanduser(), None)
    )


def _read_weights(path: Path) -> bytes:
    try:
        safetensors.numpy.load(content := path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except SafetensorError:
        raise UserError(
            f"{path} is not a safetensors file. Export other weights, with their model, to ONNX."
        ) from None
    return content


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
