"""Time and memory: of a function, and of a whole process."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress

import psutil

_GLANCE = 0.05  # seconds between looks at the memory of a process and its children
# A child's peak starts at its parent's size, so a small process stands between it and this one.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=open("out.txt", "w"), stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least time that `work` takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak(work: Callable[[], object]) -> str:
    """The most memory that Python and NumPy hold at once for `work`."""
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{most / 1e6:.1f} MB"


def whole(folder: str, *words: object) -> tuple[float, float]:
    """The seconds and the peak resident MB of a Python process, with all that it starts.

    It prints to out.txt. Their sum is sampled, and the kernel knows the peak of the largest.
    """
    start, env = time.perf_counter(), os.environ | {"PMBAYES_CACHE": folder}
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, words)]
    launcher, together = psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE), 0
    while launcher.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [process.memory_info().rss for process in launcher.children(recursive=True)]
            together = max(together, sum(sizes))
        time.sleep(_GLANCE)
    took, largest = time.perf_counter() - start, 1024 * int(launcher.communicate()[0])
    return took, max(together, largest) / 2**20
