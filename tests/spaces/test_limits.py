"""Input past the limits of docs/grammar.md is refused within a cap on memory and CPU time."""

import json
import subprocess
import sys

import pytest

CAPPED = """
import json, resource, sys
from pathlib import Path
from random import Random

from wattnas.architecture.network import Architecture
from wattnas.settings.files import read_assignment, read_config, read_text
from wattnas.settings.model import Settings
from wattnas.errors import UserError
from wattnas.spaces.grammar import Grammar
from wattnas.spaces.grammar_space import GrammarSpace, default_structure

mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 200 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
SHAPE = (32, 32, 3)

def grammar(path):
    rules = Grammar.parse(read_text(path))
    GrammarSpace(rules, default_structure(rules, SHAPE), SHAPE, 10).sample(Random(0))

def config(path):
    Settings.merged(read_config(path))

def assignment(path):
    Settings.merged(dict([read_assignment(path.read_text())]))

def phenotype(path):
    Architecture.parse(path.read_text(), SHAPE, 10).within_size()

messages = {}
for path in Path().iterdir():
    try:
        globals()[path.suffix[1:]](path)
    except UserError as error:
        messages[path.name] = str(error)
json.dump(messages, sys.stdout)
"""


def grammar(features, *rules):
    head = "<classification> ::= layer:add", "<softmax> ::= layer:fc"
    return "\n".join([f"<features> ::= {features}", *rules, *head])


def structure(most, initial, modules=1):
    plan = {"rule": "features", "fewest": 1, "most": most, "initial": [initial]}
    return json.dumps({"structure": {"modules": [plan] * modules}})


DOUBLINGS = [f"<r{at}> ::= <r{at + 1}> <r{at + 1}>" for at in range(60)]
CASES = {
    "huge.grammar": ("", "over 200,000 characters"),
    "many.grammar": (grammar("", *(f"<r{at}> ::=" for at in range(1000))), "limit is 1000"),
    "doubling.grammar": (grammar("<r0>", *DOUBLINGS, "<r60> ::= x:1"), "not within 1000 symbols"),
    "wide.grammar": (
        grammar("| " + " | ".join(["<a> " * 900] * 9), "<a> ::= " + "layer:add " * 900),
        "expands to over 5,000 symbols",
    ),
    "long.grammar": (grammar("layer:add " * 900), "1 to 1000 layers"),
    "huge.config": ("", "over 200,000 characters"),
    "brackets.config": ("[" * 100_000, "too many brackets"),
    "nested.config": ("{power:" * 20 + "1" + "}" * 20, "nested over 10 deep"),
    "most.config": (structure(10**6, 1), "most should be"),
    "modules.config": (structure(900, 900, modules=2), "fewer than 1000 layers in all"),
    "dots.assignment": ("power" + ".a" * 50_000 + "=1", "nested over 10 deep"),
    "brackets.assignment": ("seeds=" + "[" * 100_000, "valid integer"),
    "layers.phenotype": ("layer:add " * 10_000, "1 to 1000 layers"),
    "units.phenotype": ("layer:add layer:fc num-units:1000000000 layer:fc", "parameters, and the"),
    "maps.phenotype": ("layer:fc num-units:2000000 layer:pool-global layer:fc", "activations for"),
    "window.phenotype": ("layer:pool-max kernel-size:99999 stride:1 layer:fc", "equal to 4096"),
    "widening.phenotype": ("layer:conv-block widen:1000 " * 999 + "layer:fc", "far too wide"),
}


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (text, _) in CASES.items():
        with (folder / name).open("w") as file:
            file.write(text)
            if name.startswith("huge"):
                file.truncate(2**30)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_input_past_a_limit_is_refused_briefly_under_a_cap(messages):
    for name, (_, reason) in CASES.items():
        assert reason in messages[name], name
        assert len(messages[name]) < 200, name
