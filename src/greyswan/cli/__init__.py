"""The command line: argument parsing, and turning failures into one line."""

import logging
import sys

from greyswan.cli.commands import app
from greyswan.errors import GreyswanError
from greyswan.progress import log

__all__ = ["main"]

_INTERRUPTED = 130
_WITHOUT_CHECKPOINTS = "animate", "evaluate", "levels", "rare"


def main() -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="greyswan", standalone_mode=False)
    except GreyswanError as error:
        status = _fail(str(error))
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        status = _fail(
            f"{error.strerror or error}{place}; check the path and the disk, then run it again"
        )
    except MemoryError:
        status = _fail("out of memory; use a smaller grid or a shorter record")
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's usage errors have no public base class.
            raise
        _fail(f"{error.format_message().rstrip('.')}; see --help")
        status = 2
    if status == _INTERRUPTED:
        resumes = sys.argv[1] not in _WITHOUT_CHECKPOINTS
        _fail("interrupted" + "; the same command carries on from here" * resumes)
    sys.exit(status)


def _fail(message: str) -> int:
    print("greyswan:", *message.split(), file=sys.stderr)
    return 1
