import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_every_library_that_is_imported_is_a_declared_dependency():
    source = "\n".join(path.read_text("utf-8") for path in ROOT.glob("src/**/*.py"))
    imports = re.findall(
        r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)", source, re.M
    )
    libraries = {*map("".join, imports)} - sys.stdlib_module_names - {"wattnas"}
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cluster"]
    declared = {*map(name, requirements), "pydantic-core"}  # whose version pydantic fixes
    homes = packages_distributions()
    assert "torch" in libraries
    assert {each for each in libraries if declared.isdisjoint(map(name, homes[each]))} == set()


def test_the_small_install_asks_for_the_same_versions():
    lines = (ROOT / "requirements" / "small.txt").read_text("utf-8").splitlines()
    assert {line for line in lines if not line.startswith("#")} <= set(PROJECT["dependencies"])
