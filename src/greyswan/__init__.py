"""How rare is an extreme that a short record has never seen, and can an emulator tell?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from greyswan.errors import GreyswanError

if TYPE_CHECKING:
    from greyswan.commands.animate import animate
    from greyswan.commands.convert import convert
    from greyswan.commands.dataset import dataset
    from greyswan.commands.evaluate import evaluate
    from greyswan.commands.levels import levels
    from greyswan.commands.rare import rare
    from greyswan.commands.sample import sample
    from greyswan.commands.simulate import simulate
    from greyswan.commands.train import train
    from greyswan.records.reading import open_record
    from greyswan.studies.collapse import collapse
    from greyswan.studies.demo import demo
    from greyswan.studies.study import study

__all__ = [
    "GreyswanError",
    "animate",
    "collapse",
    "convert",
    "dataset",
    "demo",
    "evaluate",
    "levels",
    "open_record",
    "rare",
    "sample",
    "simulate",
    "study",
    "train",
]

_ELSEWHERE = {
    "collapse": "studies.collapse",
    "demo": "studies.demo",
    "open_record": "records.reading",
    "study": "studies.study",
}


def __getattr__(name: str) -> Any:
    # PyTorch, numba and xarray take seconds to import, so each waits until it is needed.
    if name not in __all__:
        raise AttributeError(f"module 'greyswan' has no attribute {name!r}")
    return getattr(import_module(f"greyswan.{_ELSEWHERE.get(name, f'commands.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
