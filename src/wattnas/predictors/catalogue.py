"""Predictors by name, and their spelling with settings: `forest:encoding=extended,trees=200`."""

from dataclasses import fields

from pydantic import TypeAdapter, ValidationError

from wattnas.errors import UserError, suggest
from wattnas.predictors.base import PREDICTORS, Predictor, import_built_in

DEFAULT = "gp"
QUICK = (DEFAULT, "linear", "forest", "xgboost")
"""Those that fit a few hundred rows within a second."""
THESIS = (
    *(
        f"{name}:encoding={encoding}"
        for encoding in ("standard", "extended")
        for name in ("linear", "forest", "xgboost", "mlp")
    ),
    "gcn",
)
"""The rows of Tables 7.1 and 7.2 in Smida's thesis."""


def make_predictor(spelling: str = DEFAULT, **settings: object) -> Predictor:
    """A new predictor from `NAME` or `NAME:KEY=VALUE,...`. Spelled settings win over `settings`."""
    name, _, spelled = spelling.partition(":")
    for setting in filter(None, spelled.split(",")):
        key, equals, value = setting.partition("=")
        if not equals:
            raise UserError(f"{setting!r} in {spelling} is not of the form KEY=VALUE.")
        settings[key.strip()] = value.strip()
    name = DEFAULT if name == "default" else name
    import_built_in(name)
    if not (kind := PREDICTORS.get(name)):
        raise UserError(
            f"There is no predictor {name}. {suggest(name, PREDICTORS)} "
            "One of your own needs --plugin."
        )
    known = [field.name for field in fields(kind)]
    for key in settings:
        if key not in known:
            raise UserError(f"{kind.name} has no setting {key}. {suggest(key, known)}")
    try:
        return TypeAdapter(kind).validate_python(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(
            f"{kind.name} cannot have {problem['loc'][0]}={problem['input']}. {problem['msg']}."
        ) from None


def spell(predictor: Predictor) -> str:
    """What `make_predictor` turns into a predictor with the same settings, the seed aside."""
    changed = ",".join(
        f"{field.name}={getattr(predictor, field.name)}"
        for field in fields(predictor)
        if field.name != "seed" and getattr(predictor, field.name) != field.default
    )
    return f"{predictor.name}:{changed}" if changed else predictor.name
