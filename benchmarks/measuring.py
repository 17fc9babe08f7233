"""Timing whole commands."""

import os
import subprocess
import sys
import time


def run(*command, one_core=False, **environment):
    """Run a command, and return its seconds, its peak memory in MB and what it printed."""
    pin = (lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])) if one_core else None
    began = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=pin,
        env=os.environ | environment,
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024, output


def greyswan(*arguments, **options):
    return run(sys.executable, "-m", "greyswan", *arguments, **options)
