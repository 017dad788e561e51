"""From a phenotype back to a genotype, so that a search can start from a given network.

`goals` says what each layer has to mean. `layout` tries the layers in the slots of the modules, and
asks `matching` for the genes with which a rule spells them. If none do, `obstacles` tells why.
"""

from wattnas.spaces.derivation.layout import derive

__all__ = ["derive"]
