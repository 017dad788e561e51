"""The time and peak memory of a command, seen from outside."""

import subprocess
import time
from contextlib import suppress

import psutil


def watched(command, every, **options):
    """Its seconds, and the most bytes that its processes held; it looks `every` so many seconds."""
    start, peak = time.monotonic(), 0
    with subprocess.Popen(command, **options) as process:
        while process.poll() is None:
            peak = max(peak, memory_of(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(every)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.monotonic() - start, peak


def memory_of(pid):
    """Of a process and its workers, with shared pages counted once."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if workers := process.children(recursive=True):
            return sum(each.memory_full_info().pss for each in (process, *workers))
        return process.memory_info().rss  # which is much quicker to read
    return 0
