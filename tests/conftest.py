import io
import json
import os
import subprocess
import sys
import tarfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import wattnas

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["WATTNAS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real data: `$WATTNAS_REFERENCE_DATA`, or `shared/data` beside the checkout."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("WATTNAS_REFERENCE_DATA", beside))
    if not folder.is_dir():
        pytest.skip("the reference data is absent")
    return folder


@pytest.fixture(scope="session")
def flowers(reference_data):
    """A hundred and fifty photos of three kinds."""
    with tarfile.open(reference_data / "flowers.tar.gz") as archive:
        found = defaultdict(list)
        for member in archive:
            if member.isfile() and "/train/" in member.name:
                own = found[member.name.split("/")[-2]]
                if len(own) < 50:
                    own.append(Image.open(io.BytesIO(archive.extractfile(member).read())))
    kinds = sorted(found)[:3]
    return [each for kind in kinds for each in found[kind]], np.repeat(kinds, 50)


@pytest.fixture(scope="session")
def cli():
    """Run the command line in a process of its own, as a user does."""

    def run(*arguments, succeeds=True, **options):
        command = [sys.executable, "-m", "wattnas", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == succeeds, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def quick():
    """Settings for a search that is over in seconds, and repeats."""
    return {
        "workers": 1,
        "backbones": "none",
        "cost": "macs",
        "device": "cpu",
        "finalists": 3,
        "first_stage_images": 512,
        "augmentation": {"shift": 0},
    }


@pytest.fixture(scope="session")
def quick_options(quick):
    """The same, for the command line."""
    return [f"--set={key}={json.dumps(value)}" for key, value in quick.items()]


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory, quick):
    """A finished search of `digits` for energy. Tests that change it work on a copy."""
    settings = quick | {"cost": "energy", "first_stage_images": 2048}
    return wattnas.search("digits", out=tmp_path_factory.mktemp("run"), evaluations=16, **settings)
