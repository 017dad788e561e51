"""One network layer by layer, and its drawing."""

from dataclasses import dataclass

from wattnas.analysis.metrics import MACS, PARAMETERS
from wattnas.analysis.wording import quantity
from wattnas.architecture.graph import parse_graph
from wattnas.architecture.network import build_layers, input_shape
from wattnas.architecture.operations import Node
from wattnas.architecture.phenotype import IMAGE, LayerText, Phenotype, is_phenotype
from wattnas.data.pixels.resize import ResizeRule
from wattnas.errors import UserError
from wattnas.figures import chart
from wattnas.figures.chart import Chart, Spec
from wattnas.runs.ledger import DataFacts
from wattnas.spaces.space import Design

_ROW_PIXELS = 38
_LONGEST_OPTIONS = 58  # characters, which fit across a phone


@dataclass(frozen=True)
class Block:
    """A layer, a cell's operation, or the input. `inputs` are the places of earlier blocks."""

    kind: str
    inputs: tuple[int, ...] = ()
    options: str = ""
    shape: tuple[int, ...] = ()
    macs: int | None = None
    parameters: int | None = None


def blocks_of(architecture: str, data: DataFacts) -> list[Block]:
    """From the input on. Costs are known only if the images' size and all the layers are."""
    if not is_phenotype(architecture):
        graph = parse_graph(architecture)
        return [
            Block(name, tuple(source for source, target in graph.edges if target == vertex))
            for vertex, name in enumerate(graph.operations)
        ]
    phenotype = Phenotype.parse(architecture)
    layers, outputs = phenotype.layers, _outputs(phenotype, data)
    if len(outputs) <= len(layers):
        return [Block("image"), *(Block(*_described(layer)) for layer in layers)]
    blocks, counted = [Block("image", shape=outputs[IMAGE].shape)], {outputs[IMAGE]}
    for position, layer in enumerate(layers):
        own = [(node.operation, node.inputs[0].shape) for node in _new(outputs[position], counted)]
        macs = sum(operation.macs(source) for operation, source in own)
        parameters = sum(operation.parameters(source) for operation, source in own)
        blocks.append(Block(*_described(layer), outputs[position].shape, macs, parameters))
    return blocks


def _outputs(phenotype: Phenotype, data: DataFacts) -> dict[int, Node]:
    if data.resize is None:
        return {}
    try:
        shape = input_shape(phenotype, ResizeRule.from_json(data.resize).shape)
        _, outputs = build_layers(phenotype.layers, shape, len(data.classes), [])
    except UserError:  # such as a plugin's layer: looking at a run loads no code
        return {}
    return outputs


def _described(layer: LayerText) -> tuple[str, tuple[int, ...], str]:
    options = " ".join(f"{key}:{value}" for key, value in layer.options.items())
    return layer.kind, tuple(source - IMAGE for source in layer.inputs), options


def _new(output: Node, counted: set[Node]) -> list[Node]:
    """The nodes up to `output` that are not yet `counted`, which they then are."""
    if output in counted:
        return []
    counted.add(output)
    return [output, *(node for source in output.inputs for node in _new(source, counted))]


def network_chart(design: Design, data: DataFacts) -> Chart:
    """The layers from top to bottom, with skips as arcs, and each one's cost beside it."""
    try:
        blocks = blocks_of(design.architecture, data)
    except UserError as error:
        return Chart("Network", f"It cannot be drawn. {error}")
    costed = blocks[-1].macs is not None
    hidden = {"visible": False, "fixedrange": True}
    traces = [_nodes(blocks, design.middle_point)]
    layout: Spec = {
        "height": 50 + _ROW_PIXELS * len(blocks),
        "margin": {"l": 0, "r": 0, "t": 30 if costed else 0, "b": 0},
        "xaxis": hidden | {"domain": [0, 0.58 if costed else 1], "range": [-1.1, 8]},
        "yaxis": hidden | {"range": [len(blocks) - 0.5, -0.5]},
        "shapes": [_wire(at, to) for to, block in enumerate(blocks) for at in block.inputs],
        "annotations": [
            _label(place, block, cut=place - 1 == design.middle_point)
            for place, block in enumerate(blocks)
        ],
        "showlegend": False,
    }
    if not costed:
        note = "The cost of each layer needs the images' size and built-in layers."
        return Chart("Network", note * is_phenotype(design.architecture), traces, layout)
    for number, metric, name in ((2, MACS, "MACs"), (3, PARAMETERS, "Parameters")):
        costs = [getattr(block, metric.key) or 0 for block in blocks]
        traces.append(_bars(costs, name, number))
        start = 0.6 + 0.2 * (number - 2)
        layout[f"xaxis{number}"] = chart.axis(
            name,
            domain=[start, start + 0.19],
            range=[0, max(*costs, 1)],
            side="top",
            showticklabels=False,
            showgrid=False,
            fixedrange=True,
        )
    return Chart("Network", "", traces, layout)


def _nodes(blocks: list[Block], cut: int | None) -> Spec:
    places = range(len(blocks))
    return {
        "type": "scatter",
        "mode": "markers",
        "x": [0] * len(blocks),
        "y": list(places),
        "text": [chart.plain(f"{b.kind} {b.options}").replace(" ", "<br>") for b in blocks],
        "marker": {"size": 11, "color": [chart.colour(int(at - 1 == cut)) for at in places]},
        "hovertemplate": "%{text}<extra></extra>",
    }


def _wire(source: int, target: int) -> Spec:
    bulge = -min(0.6 * (target - source - 1) ** 0.5, 1.4)
    return {
        "type": "path",
        "path": f"M 0,{source} C {bulge},{source} {bulge},{target} 0,{target}",
        "line": {"color": chart.GREY, "width": 1.5},
        "layer": "below",
    }


def _label(place: int, block: Block, *, cut: bool) -> Spec:
    text = f"<b>{chart.plain(block.kind)}</b>  {'x'.join(map(str, block.shape))}"
    if options := "(early exit) " * cut + block.options:
        short = options if len(options) <= _LONGEST_OPTIONS else f"{options[:_LONGEST_OPTIONS]}…"
        text += f'<br><span style="font-size:10px">{chart.plain(short)}</span>'
    position = {"x": 0, "y": place, "xanchor": "left", "xshift": 12, "align": "left"}
    return {"text": text, "showarrow": False, **position}


def _bars(costs: list[int], name: str, number: int) -> Spec:
    most = max(costs)
    return {
        "type": "bar",
        "orientation": "h",
        "xaxis": f"x{number}",
        "x": costs,
        "y": list(range(len(costs))),
        "text": [quantity(cost) if cost else "" for cost in costs],
        "textfont": {"color": chart.INK, "size": 11},
        "textangle": 0,
        # Plotly's own choice puts a figure beyond the edge of a narrow column.
        "textposition": ["inside" if cost > 0.4 * most else "outside" for cost in costs],
        "insidetextanchor": "start",
        "constraintext": "none",
        # In the upper half of the row, since on a narrow screen the options run on beneath it.
        "offset": -0.42,
        "width": 0.42,
        "marker": {"color": chart.colour(2 * number - 4, 0.4), "line": {"width": 0}},
        "hovertemplate": f"%{{x:,}} {name}<extra></extra>",
    }
