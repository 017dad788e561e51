from random import Random

import numpy as np
import pytest

from wattnas.architecture.graph import Graph


@pytest.fixture(scope="session")
def toy_space():
    """Random graphs of a made-up space, with an accuracy that likes convolutions and few edges."""

    def draw(rows, seed=0, operations=("conv", "pool", "attention")):
        random, texts, accuracies = Random(seed), [], []
        for _ in range(rows):
            inner = random.choices(operations, k=random.randint(2, 7))
            last = len(inner) + 1
            edges = {(random.randrange(vertex), vertex) for vertex in range(1, last + 1)}
            edges |= {(vertex, random.randint(vertex + 1, last)) for vertex in range(last)}
            texts.append(Graph(("input", *inner, "output"), tuple(edges)).spelled())
            merit = inner.count("conv") - len(edges) / 10 + random.gauss(0, 0.1)
            accuracies.append(0.8 + 0.02 * merit)
        return texts, np.array(accuracies)

    return draw


@pytest.fixture(scope="session")
def renumbered():
    def shuffle(text):
        names, wiring = (half.split() for half in text.split(":"))
        order = Random(text).sample(range(len(names)), len(names))
        edges = tuple(tuple(order.index(int(end)) for end in edge.split(">")) for edge in wiring)
        return Graph(tuple(names[vertex] for vertex in order), edges).spelled()

    return shuffle
