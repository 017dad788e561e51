"""Every module that was measured alone. It is part of the records, and so survives a resume."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from wattnas.architecture.phenotype import IMAGE, LayerText, Phenotype
from wattnas.energy.reading import EnergyReading
from wattnas.runs.records import Candidate
from wattnas.spaces.genotype import Module
from wattnas.spaces.grammar_space import genotype_of

# It costs nothing, and has a dense first layer read the whole image instead of each pixel.
_INPUT_LAYER = LayerText("dropout", {"rate": "0"}, (IMAGE,))


class ModuleArchive:
    """`readings` are by the modules' layers, as text."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.readings: dict[str, EnergyReading] = {}
        self._places: dict[str, tuple[Candidate, int]] = {}
        for candidate in candidates:
            for index, module in enumerate(candidate.modules):
                if module.energy:
                    self.readings[module.layers] = module.energy
                    self._places[module.layers] = candidate, index

    def draw(self, rng: Random) -> Module | None:
        """With a probability in proportion to 1 / watts: the thesis's equation 3.4."""
        if not self.readings:
            return None
        weights = [1 / reading.watts for reading in self.readings.values()]
        [(candidate, index)] = rng.choices([*self._places.values()], weights)
        return genotype_of(candidate.design).modules[index]


def alone(layers: str) -> str:
    """The network by which a module is measured: its layers, between an input and an output."""
    moved = (
        replace(layer, inputs=tuple(source + 1 for source in layer.inputs))
        for layer in Phenotype.parse(layers).layers
    )
    return f"{Phenotype((_INPUT_LAYER, *moved), {})} layer:fc"
