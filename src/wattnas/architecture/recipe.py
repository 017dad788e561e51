"""How a network is trained: the part of a phenotype from `learning:` on."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from wattnas.architecture.backbones import backbone_named
from wattnas.architecture.options import Options
from wattnas.errors import UserError, suggest
from wattnas.fitted import FINE_TUNING_RATE

Fraction = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0)]


def _known(backbone: str) -> str:
    backbone_named(backbone.lower())
    return backbone.lower()


class _Recipe(Options):
    suits_bf16_on_a_cpu: ClassVar[bool] = True


class Muon(_Recipe):
    """The default: orthogonalised momentum for hidden kernels, and AdamW for the rest."""

    learning: Literal["muon"] = "muon"
    lr: PositiveFloat = 0.04
    batch_size: PositiveInt = 128


class AdamW(_Recipe):
    learning: Literal["adamw"] = "adamw"
    lr: PositiveFloat = 0.005
    weight_decay: Rate = 0.05
    batch_size: PositiveInt = 128


class FineTune(_Recipe):
    """AdamW from trained weights, of which the first `frozen` layers do not change.

    They are the weights of a `backbone`, or else of the model that a search starts from.
    """

    suits_bf16_on_a_cpu = False  # MobileNets train two to three times slower in it.

    learning: Literal["fine-tune"] = "fine-tune"
    backbone: Annotated[str, AfterValidator(_known)] | None = None
    frozen: NonNegativeInt = 0
    lr: PositiveFloat = FINE_TUNING_RATE
    weight_decay: Rate = 0.01
    batch_size: PositiveInt = 32


class DenserRecipe(_Recipe):
    """What Fast-DENSER's optimisers share. The rate at step t is lr / (1 + decay * t)."""

    learning: str
    lr: PositiveFloat
    decay: Rate = 0.0
    early_stop: PositiveInt | None = None
    batch_size: PositiveInt = 128
    epochs: PositiveInt | None = None


class GradientDescent(DenserRecipe):
    learning: Literal["gradient-descent"] = "gradient-descent"
    momentum: Fraction = 0.0
    nesterov: bool = False


class Adam(DenserRecipe):
    learning: Literal["adam"] = "adam"
    beta1: Fraction = 0.9
    beta2: Fraction = 0.999


class RmsProp(DenserRecipe):
    learning: Literal["rmsprop"] = "rmsprop"
    rho: Fraction = 0.9


Recipe = Muon | AdamW | FineTune | GradientDescent | Adam | RmsProp

_RECIPES: dict[str, type[Recipe]] = {
    recipe.model_fields["learning"].default: recipe for recipe in get_args(Recipe)
}


def read_recipe(settings: Mapping[str, str]) -> Recipe:
    """The recipe that a phenotype's settings name, or the default one."""
    name = settings.get("learning", "muon")
    return recipe_named(name).read(settings, f"learning:{name}")


def recipe_named(name: str) -> type[Recipe]:
    if name not in _RECIPES:
        raise UserError(f"learning:{name} is not a known optimiser. {suggest(name, _RECIPES)}")
    return _RECIPES[name]
