"""Made-up runs that have every kind of record, without any training."""

import math
from dataclasses import replace
from functools import cache
from random import Random

from wattnas.architecture.network import Architecture
from wattnas.data.pixels.resize import ResizeRule
from wattnas.energy.reading import EnergyReading
from wattnas.inference.part import PartResult
from wattnas.runs.folder import finalist_file
from wattnas.runs.journal import Journal
from wattnas.runs.ledger import DataFacts, Header, Round, SplitFacts
from wattnas.runs.records import Candidate, Final, Limits, ModuleRecord, Stage
from wattnas.spaces.space import Design

CLASSES = ("cat", "dog", "wren")
OFFSPRING = 5
SPLITS = SplitFacts(1000, 300, 200, 300.0, 200.0, 1 / 3, "4567")
DOUBT = "Nobody knows which images <b>these</b> weights saw."
LAYERS = (
    *(f"layer:conv num-filters:{width} filter-shape:3 act:relu" for width in (8, 16, 32, 64)),
    "layer:pool-max kernel-size:2 stride:1",
    "layer:batch-norm",
    "layer:dropout rate:0.25",
)
HEAD = "layer:fc act:softmax learning:adam lr:0.001 batch_size:64"


def reading(joules, source="estimate", device="Test CPU"):
    return EnergyReading(joules, joules / 10, 30 + 2e4 * joules, source, device, "ort", 1, 1, None)


def new_run(folder, classes=CLASSES, cost="energy", facts=None, inherited_doubt=None, **settings):
    """`facts` are further fields of its `DataFacts`. Without any, the run is of format 1."""
    folder.mkdir(parents=True)
    data = DataFacts("pets", "0123", classes, ResizeRule(16, 16, 3).to_json(), **facts or {})
    header = Header(settings, cost, Limits(), data, "<features> ::= layer:conv", {"python": "3"})
    return Journal.create(folder, replace(header, inherited_doubt=inherited_doubt))


def plain_candidate(number, accuracy, joules=1e-4, *, source="estimate", **fields):
    """`accuracy` is one figure, a list with one for each stage, or None for a failure."""
    accuracies = [accuracy] if isinstance(accuracy, float) else accuracy or []
    stages = tuple(Stage(each, generation=fields.get("generation")) for each in accuracies)
    known = {"stages": stages, "energy": reading(joules, source)}
    outcome = known if stages else {"failure": "out of memory"}
    return Candidate(number, design_of((LAYERS[number % len(LAYERS)],)), **outcome | fields)


def write_run(folder, *candidates, finished=True, **settings):
    journal = new_run(folder, **settings)
    journal.update(Round(0, None, 60.0, None, finished=finished, seconds=30.0, joules=600.0))
    journal.commit(*candidates)
    return journal


def finalist(number, valid, test, joules=1e-4, **fields):
    candidate = plain_candidate(number, valid, joules, **fields)
    stage = replace(candidate.stages[0], images=5000, epochs=5, losses=(2.0, 1.8, 1.6, 1.4))
    return replace(candidate, final=Final(0, stage, candidate.energy, test))


def write_seeded_run(folder, metric="mean-recall"):
    """The doubted seed model 0, its heir 1, an unrelated model 2, and 3, which is at chance."""
    seed = plain_candidate(0, 0.9, 5e-4, stages=(Stage(0.9, images=0),))
    models = finalist(1, 0.9234, 0.9, 4e-4, parent=0), finalist(2, 0.8, 0.75, 2e-4)
    known = {"facts": {"splits": SPLITS, "skipped_files": 2}, "inherited_doubt": DOUBT}
    return write_run(folder, seed, *models, finalist(3, 0.34, 0.3), metric=metric, **known)


def write_run_at_chance(folder):
    models = finalist(0, 0.34, 0.3), finalist(1, 0.32, 0.35, 2e-4)
    return write_run(folder, *models, facts={"splits": SPLITS}, metric="mean-recall")


@cache
def design_of(layers, cut=None):
    text = " ".join([*layers, HEAD, *([] if cut is None else [f"middle_point:{cut}"])])
    network = Architecture.parse(text, (16, 16, 3), len(CLASSES))
    costs = {"macs": network.macs, "parameters": network.parameters}
    return Design(str(network), middle_point=network.middle_point, **costs)


def evolve(folder, count, seed, *, by_generation=True, thrift=0.0, source="estimate", **settings):
    """A finished (1+5) evolution. `thrift` is how much its fitness minds energy."""
    rng, journal = Random(seed), new_run(folder, seed=seed, **settings)
    best = None, -math.inf, (LAYERS[0], LAYERS[4])
    for number in range(count):
        if number % OFFSPRING == 0:
            parent, _, inherited = best
        mutation, layers = _mutated(inherited, rng)
        cut = rng.randrange(len(layers)) if by_generation and thrift else None
        design = replace(design_of(layers, cut), mutations=(mutation,))
        generation = number // OFFSPRING if by_generation else None
        child = Candidate(number, design, parent, generation=generation)
        if number % 17 == 9:
            journal.put(replace(child, failure="the loss diverged"))
            continue
        child = _trained(child, layers, thrift, source, rng)
        journal.put(child)
        stage = child.stages[0]
        best = max(
            best, (number, stage.fitness or stage.valid_accuracy, layers), key=lambda b: b[1]
        )
    journal.update(Round(0, None, 600.0, None, seconds=600.0, joules=12e3, energy_source=source))
    for candidate in journal.snapshot().front[-4:]:
        _finish(journal, candidate)
    journal.update(replace(journal.ledger.rounds[0], finished=True))
    journal.commit()
    return journal


def _mutated(layers, rng):
    at, new = rng.randrange(len(layers)), rng.choice(LAYERS)
    choices = {"dsge_layer": (*layers[:at], new, *layers[at + 1 :])}
    if len(layers) < 8:
        choices["add_layer"] = (*layers[:at], new, *layers[at:])
    if len(layers) > 2:
        choices["remove_layer"] = (*layers[:at], *layers[at + 1 :])
    return rng.choice(sorted(choices.items()))


def _trained(child, layers, thrift, source, rng):
    macs, parameters = child.design.macs, child.design.parameters
    joules = (2e-5 + macs * 4e-11) * rng.uniform(0.9, 1.1)
    error = (0.06 + 0.3 / (1 + macs / 2e5) ** 0.5 + 0.1 / (1 + child.id / 30)) * rng.uniform(1, 1.2)
    losses = tuple(round(error + 1.5 / step, 4) for step in range(1, 11))
    stage = Stage(1 - error, 5000, 2.0, losses, child.id, epochs=5)
    child = replace(child, energy=reading(joules, source))
    if child.generation is None:
        guess = 1 - error + rng.gauss(0, 0.004 + 0.3 / (10 + child.id))
        notes = {"predicted_accuracy": guess, "predicted_low": guess - 0.02}
        return replace(child, stages=(stage,), notes=notes | {"predicted_high": guess + 0.02})
    early = PartResult(1 - 1.1 * error, macs // 2, parameters // 2, reading(joules / 2, source))
    parts = {} if child.design.middle_point is None else {"early": early}
    stage = replace(stage, generation=child.generation, fitness=1 - error - thrift * joules)
    module = ModuleRecord("features", " ".join(layers), reading(0.8 * joules, source))
    return replace(child, stages=(replace(stage, parts=parts),), modules=(module,))


def _finish(journal, candidate):
    first = candidate.stages[0]
    accuracy, losses = (1 + 2 * first.valid_accuracy) / 3, tuple(x / 8 for x in first.losses)
    stage = replace(first, valid_accuracy=accuracy, images=20000, epochs=20, losses=losses)
    confusion = ((0, 0, 95), (0, 1, 5), (1, 1, 88), (1, 0, 12), (2, 2, 99), (2, 0, 1))
    final = Final(0, stage, candidate.energy, accuracy - 0.004, confusion)
    for part in ("full", *stage.parts):
        content = f"{part} model {candidate.id}".encode()
        journal.write({finalist_file(candidate.id, 0, "onnx", part): content})
    journal.put(replace(candidate, final=final))
