"""Running a command until some mishap strikes, at its n-th change to the disk."""

import errno
import itertools
import os
import signal
import sys
from pathlib import Path

from greyswan import cli
from greyswan.emulators import training
from greyswan.records import streaming

CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link"}


def run(folder, arguments, mishap, moment, log):
    """For a process of its own. Standard error goes to `log`."""
    os.chdir(folder)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    streaming.TURN_SECONDS = training.CHECKPOINT_SECONDS = 0
    changes, cache = itertools.count(), ("__pycache__", "/dev/", "matplotlib")

    def watch(event, details):
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if not (is_write or event in CHANGES) or any(part in str(details[0]) for part in cache):
            return
        number = next(changes)
        if mishap == "full" and number >= moment and is_write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(details[0]))
        if mishap != "full" and number == moment:
            os.kill(os.getpid(), {"kill": signal.SIGKILL, "ctrl-c": signal.SIGINT}[mishap])

    sys.argv = ["greyswan", *map(str, arguments)]
    sys.addaudithook(watch)
    try:
        cli.main()
    finally:
        count, moment = next(changes), float("inf")
        Path(log).with_suffix(".changes").write_text(str(count))
