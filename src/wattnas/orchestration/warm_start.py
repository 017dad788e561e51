"""The model that a search starts from: a candidate of a run, a phenotype, or any ONNX file."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import safetensors.numpy
from safetensors import SafetensorError

from wattnas.architecture.network import Architecture
from wattnas.architecture.phenotype import Phenotype, is_phenotype
from wattnas.data.images import ImageData
from wattnas.data.pixels.resize import ResizeRule
from wattnas.data.readers.collection import choose_rule
from wattnas.errors import UserError
from wattnas.importers.onnx.adoption import (
    adopt_onnx,
    are_other_classes,
    check_weights,
    for_classes,
)
from wattnas.inference.formats import refuse_other_formats
from wattnas.orchestration.run_data import load_for_settings, split_record_of
from wattnas.orchestration.scope import has_default_space, working_size
from wattnas.orchestration.space import build_space, grammar_name, has_own_grammar, with_input_size
from wattnas.runs import folder as files
from wattnas.runs.run import RunRecord
from wattnas.settings.files import MAX_CHARACTERS, read_text
from wattnas.settings.model import Settings, settings_of
from wattnas.spaces.backbone_space import START_MODEL, fine_tuning_recipe
from wattnas.spaces.derivation import derive
from wattnas.spaces.grammar_space import GrammarSpace
from wattnas.spaces.input_sizes import size_rule
from wattnas.spaces.origin_grammar import grammar_around
from wattnas.spaces.space import Design

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StartModel:
    """The model that a search starts from. `grammar` is the text of the run's grammar.

    `design` has a genotype in that grammar, unless the model is searched as a backbone.
    `doubt` says why the scores of these weights may be too high. With `needs_head`, they were
    trained on other classes: the output layers are zero for each new class, and have to be fitted.
    """

    design: Design
    weights: bytes | None
    grammar: str
    doubt: str | None = None
    needs_head: bool = False


class _Model(NamedTuple):
    """The data, and the network with what `StartModel` says of its weights."""

    data: ImageData
    architecture: Architecture
    weights: bytes | None = None
    doubt: str | None = None
    needs_head: bool = False


def with_inherited_split_settings(settings: Settings, folder: Path) -> Settings:
    """Fill in the size, the fractions and the seed of the splits from the run to start from."""
    if not settings.start_from:
        return settings
    origin = folder if files.has_results(folder) else _run_and_id(settings)[0]
    earlier = settings_of(RunRecord.open(origin)) if files.is_run(origin) else settings
    theirs = earlier.model_dump(include={"valid_fraction", "test_fraction", "size"})
    theirs["split_seed"] = earlier.splitting_seed
    unset = {name: value for name, value in theirs.items() if getattr(settings, name) is None}
    return settings.model_copy(update=unset)


def load_with_start_model(
    source: Any, settings: Settings, grammar: str
) -> tuple[ImageData, StartModel]:
    """Return the images of `source` and the start model. `grammar` is the text of the grammar."""
    data, architecture, weights, doubt, needs_head = _read_model(source, settings)
    is_backbone = weights and has_default_space(settings)
    if is_backbone:
        if needs_head:
            recipe = fine_tuning_recipe(architecture, frozen=len(architecture.layers) * 3 // 4)
            architecture = _parse(str(replace(architecture, recipe=recipe)), data)
        design = Design.of(architecture.within_size())
        design = replace(design, backbone=START_MODEL if needs_head else None)
    else:
        grammar, design = _in_a_grammar(architecture, settings, data, grammar)
    if not weights:
        return data, StartModel(design, None, grammar)
    check_weights(architecture, weights)
    if doubt:
        logger.warning(f"Scores with these weights may be too high. {doubt}")
    if not is_backbone:  # Its genotype may have gained an early output, for its descendants only.
        design = replace(Design.of(architecture.within_size()), genotype=design.genotype)
    return data, StartModel(design, weights, grammar, doubt, needs_head)


def _read_model(source: Any, settings: Settings) -> _Model:
    text, path = str(settings.start_from).strip(), Path(str(settings.start_from)).expanduser()
    folder, number = _run_and_id(settings)
    is_spelled_out = is_phenotype(text)
    has_weights = not is_spelled_out and (files.is_run(folder) or path.suffix.lower() == ".onnx")
    if has_weights and settings.start_weights:
        raise UserError(f"{text} has its own weights. --weights goes with a phenotype.")
    if has_weights and files.is_run(folder):
        return _from_run(source, RunRecord.open(folder), number, settings)
    if not (has_weights or is_spelled_out):
        refuse_other_formats(path)
        if not path.is_file() or not _may_hold_phenotype(path):
            raise UserError(
                f"Cannot start from {text}. Give an ONNX file, a run, RUN:ID, or a phenotype "
                "(layer:conv ...) as text or in a file, with any safetensors as --weights."
            )
    data = load_for_settings(source, settings, working_size(settings))
    if has_weights:
        architecture, weights, needs_head = adopt_onnx(path, data)
        return _Model(data, architecture, weights, _unknown_training(path), needs_head)
    text = text if is_spelled_out else read_text(path)
    architecture = _parse(with_input_size(text, settings, data.resize.shape), data)
    if file := settings.start_weights:
        return _Model(data, architecture, _read_weights(file), _unknown_training(file))
    return _Model(data, architecture)


def _may_hold_phenotype(path: Path) -> bool:
    """Return whether the file may hold a phenotype, and is not some framework's binary model."""
    with path.open("rb") as stream:
        return b"layer:" in stream.read(MAX_CHARACTERS).replace(b"\0", b"").lower()


def _unknown_training(model: Path) -> str:
    return f"It is unknown which images {model.name} was trained on; some may be held out here."


def _from_run(source: Any, run: RunRecord, number: int | None, settings: Settings) -> _Model:
    """Load a model of `run`. Each image keeps its split, since the weights have seen some."""
    if number is None and not run.front:
        raise UserError(f"{run.folder} has no model yet. Name a candidate, as in {run.folder}:0.")
    candidate = run.front[-1] if number is None else run.candidate(number)
    facts, text = run.header.data, candidate.design.architecture
    weights = files.read_file(run.folder, files.latest_weights(candidate), run.ledger)
    earlier = split_record_of(run, source)
    if has_new_size := settings.size != settings_of(run).size:
        phenotype = Phenotype.parse(text)
        kept = {key: value for key, value in phenotype.settings.items() if key != "input_size"}
        text = str(replace(phenotype, settings=kept))
    if not (weights and facts.resize):
        logger.warning(
            f"{run.folder} has no weights of candidate {candidate.id}: it trains afresh."
        )
        data = load_for_settings(source, settings, working_size(settings), earlier)
        return _Model(data, _parse(with_input_size(text, settings, data.resize.shape), data))

    rule = ResizeRule.from_json(facts.resize)
    if has_new_size:
        size = choose_rule([(rule.width, rule.height)], rule.channels, settings.size)
        rule = replace(rule, height=size.height, width=size.width)
    data = load_for_settings(source, settings, rule, earlier)
    architecture = Architecture.parse(text, data.resize.shape, len(facts.classes))
    if architecture.parameters != candidate.design.parameters:
        raise UserError(
            f"{run.folder} was trained on another size of image, which its weights depend on. "
            "To start from its network alone, give the phenotype that `wattnas show --json` prints."
        )
    if facts.classes != data.classes:
        tensors = safetensors.numpy.load(weights)
        architecture, tensors = for_classes(architecture, tensors, facts.classes, data.classes)
        weights = safetensors.numpy.save(tensors)
    doubt = run.doubt(candidate)
    if not earlier or (data.findings and data.findings.has_altered_images):
        cause = (
            "were cropped or tilted since" if earlier else "are unknown, as its data has changed"
        )
        doubt = f"{run.folder.name}'s training images {cause}; some may be held out here."
    needs_head = are_other_classes(facts.classes, data.classes)
    return _Model(data, architecture, weights, doubt, needs_head)


def _run_and_id(settings: Settings) -> tuple[Path, int | None]:
    text = str(settings.start_from)
    if is_phenotype(text):
        return Path(files.DATABASE), None  # This is no run, and unlike `text` is a valid path.
    if match := re.fullmatch(r"(.+):([0-9]{1,9})", text):
        return Path(match[1]).expanduser(), int(match[2])
    return Path(text).expanduser(), None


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
    """Return a grammar and the network's design in it. A built-in grammar gains missing rules."""

    def derived(space: GrammarSpace) -> Design:
        rng, shape = Random(settings.seed), architecture.image_shape
        text = str(replace(architecture, input_size=None))
        genotype = derive(text, space.grammar, space.structure, rng, shape)
        return space.design(replace(genotype, from_origin=True))

    if architecture.input_size:  # All networks of the grammar then get the start model's input.
        grammar = f"{grammar}\n{size_rule([architecture.input_size])}"
    space = build_space(grammar, settings, data)
    try:
        return grammar, derived(space)
    except UserError:
        if has_own_grammar(settings):
            raise
    logger.info(f"{grammar_name(settings)} cannot spell the start model, so rules are added.")
    rules, structure = grammar_around(architecture)
    grammar = f"{grammar}\n{rules}"
    settings = settings.model_copy(update={"structure": structure})
    return grammar, derived(build_space(grammar, settings, data))


def _parse(text: str, data: ImageData) -> Architecture:
    return Architecture.parse(text, data.resize.shape, len(data.classes))
