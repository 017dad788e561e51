"""Finding our activations in an ONNX graph, where one may take several nodes in several orders."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wattnas.architecture.operations import ActivationName
from wattnas.importers.onnx.trace import Step

ACTIVATION = "Activation"
"""The operator of a step that stands for one of ours. Its attribute `act` says which."""

_HARD_GATES = (
    "HardSigmoid(x, alpha=0.1667, beta=0.5)",
    "0.1667 * Clip(Add(3, x), 0, 6)",
    "Clip(Add(0.1667 * x, 0.5), 0, 1)",
)
_FORMULAS: dict[str, ActivationName] = {
    "Relu(x)": "relu",
    "Max(0, x)": "relu",
    "Clip(x, 0, inf)": "relu",
    "Clip(x, 0, 6)": "relu6",
    "LeakyRelu(x, alpha=0.2)": "leaky_relu",
    "Elu(x, alpha=1)": "elu",
    "Selu(x, alpha=1.673, gamma=1.051)": "selu",
    "Gelu(x, approximate=none)": "gelu",
    "0.5 * Add(1, Erf(0.7071 * x)) * x": "gelu",
    "Swish(x, alpha=1)": "swish",
    "Sigmoid(x) * x": "swish",
    "Mish(x)": "mish",
    "Tanh(Softplus(x)) * x": "mish",
    "Sigmoid(x)": "sigmoid",
    "HardSigmoid(x, alpha=0.2, beta=0.5)": "hard_sigmoid",
    "Clip(Add(0.2 * x, 0.5), 0, 1)": "hard_sigmoid",
    **dict.fromkeys(_HARD_GATES, "hard_gate"),
    **{f"{gate} * x": "hard_swish" for gate in _HARD_GATES},
    "HardSwish(x)": "hard_swish",
    "Tanh(x)": "tanh",
    "Softplus(x)": "softplus",
    "Softsign(x)": "softsign",
    "Exp(x)": "exponential",
}
_DEEPEST = 5  # nodes from a GELU's input to its output
_UNBOUNDED = 1e38  # Old opsets write a missing bound as the largest float.


def with_activations(steps: Sequence[Step], output: str) -> list[Step]:
    """Return the steps that `output` needs, with each activation merged into one step."""
    producers = {step.output: step for step in steps}
    needed, kept = {output}, []
    for step in reversed(steps):
        if step.output in needed:
            kept.append(next(_as_activation(step, producers), step))
            needed.update(kept[-1].sources)
    return kept[::-1]


def mismatch(step: Step) -> str | None:
    """Return how `step` differs from our activation with the same operator, if there is one."""
    ours = [formula for formula in _FORMULAS if formula.startswith(f"{step.operator}(")]
    theirs = _factors(step.output, step.sources[0], {step.output: step}, 1)
    return f"is {theirs[0]}, and wattnas has only {ours[-1]}" if ours and theirs else None


def _as_activation(step: Step, producers: Mapping[str, Step]) -> Iterator[Step]:
    # Each formula has x at the end of every branch, so following one branch finds it.
    ancestor: Step | None = step
    for _ in range(_DEEPEST):
        if ancestor is None:
            return
        x = ancestor.sources[0]
        if act := _FORMULAS.get(" * ".join(_factors(step.output, x, producers, _DEEPEST))):
            yield replace(
                step, operator=ACTIVATION, inputs=(x,), attributes={"act": act}, constants={}
            )
        ancestor = producers.get(x)


def _factors(name: str, x: str, producers: Mapping[str, Step], depth: int) -> list[str]:
    """Return the sorted formulas in `x` whose product is the tensor `name`, or an empty list."""
    if name == x:
        return ["x"]
    step = producers.get(name)
    if not step or not depth or any(constant.size != 1 for constant in step.constants.values()):
        return []
    if step.operator == "Clip":
        inner = " * ".join(_factors(step.inputs[0], x, producers, depth - 1))
        low, high = step.setting("min", 1), step.setting("max", 2)
        bounds = ["-inf" if low is None else _text(low), "inf" if high is None else _text(high)]
        return [f"Clip({', '.join([inner, *bounds])})"] if inner else []

    operator, constants = step.operator, dict(step.constants)
    if operator == "Div" and constants.get(1):
        operator, constants[1] = "Mul", 1 / constants[1]
    operands = [
        [_text(constants[at])] if at in constants else _factors(source, x, producers, depth - 1)
        for at, source in enumerate(step.inputs)
    ]
    if not all(operands):
        return []
    if operator == "Mul":
        return sorted(factor for factors in operands for factor in factors)
    arguments = sorted(" * ".join(factors) for factors in operands)
    settings = [f"{key}={_text(value)}" for key, value in sorted(step.attributes.items())]
    return [f"{operator}({', '.join([*arguments, *settings])})"]


def _text(value: object) -> str:
    number = value.item() if isinstance(value, np.ndarray | np.generic) else value
    if not isinstance(number, int | float):
        return str(number)
    return f"{number * np.inf if abs(number) > _UNBOUNDED else number:.4g}"
