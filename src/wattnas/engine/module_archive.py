"""The modules that were measured alone. They are read from the records, so a resume keeps them."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from wattnas.architecture.phenotype import IMAGE, LayerText, Phenotype
from wattnas.energy.reading import EnergyReading
from wattnas.runs.records import Candidate
from wattnas.spaces.genotype import Module
from wattnas.spaces.grammar_space import genotype_of

# This layer costs nothing. After it, a dense layer reads the whole image and not each pixel.
_INPUT_LAYER = LayerText("dropout", {"rate": "0"}, (IMAGE,))


class ModuleArchive:
    """`readings` maps the text of each module's layers to that module's reading."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.readings: dict[str, EnergyReading] = {}
        self._places: dict[str, tuple[Candidate, int]] = {}
        for candidate in candidates:
            for index, module in enumerate(candidate.modules):
                if module.energy:
                    self.readings[module.layers] = module.energy
                    self._places[module.layers] = candidate, index

    def draw(self, rng: Random) -> Module | None:
        """Return a module with a probability in proportion to 1 / watts (equation 3.4)."""
        if not self.readings:
            return None
        weights = [1 / reading.watts for reading in self.readings.values()]
        [(candidate, index)] = rng.choices([*self._places.values()], weights)
        return genotype_of(candidate.design).modules[index]


def alone(layers: str) -> str:
    """Return the network that measures a module: its `layers` between an input and an output."""
    moved = (
        replace(layer, inputs=tuple(source + 1 for source in layer.inputs))
        for layer in Phenotype.parse(layers).layers
    )
    return f"{Phenotype((_INPUT_LAYER, *moved), {})} layer:fc"
