"""No copy of a user's images outlives its search."""

import subprocess
import sys

import psutil
import pytest

from wattnas.workers.scratch import scratch_folder

HOLDER = """
import sys
from wattnas.workers.scratch import scratch_folder
with scratch_folder(sys.argv[1]) as folder:
    (folder / "photos").touch()
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("with_its_children", [False, True])
def test_images_go_with_a_killed_search_or_at_the_next(tmp_path, with_its_children):
    (inside := tmp_path / "für alle").mkdir()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", HOLDER, inside]
    with subprocess.Popen(command, **pipes) as holder:
        holder.stdout.readline()
        with scratch_folder(str(inside)):
            assert len([*inside.rglob("photos")]) == 1  # Those of a live search stay.
        for child in psutil.Process(holder.pid).children() * with_its_children:
            child.kill()
        holder.kill()
        holder.communicate(timeout=60)
    if with_its_children:
        with scratch_folder(str(inside)):
            pass
    assert not [*inside.iterdir()]
