"""The manual's examples. Quick pages are run; the commands and settings of the rest are checked."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest

import greyswan
from greyswan.arguments import check_options
from greyswan.cli.commands import app
from greyswan.cluster.queues import Settings
from greyswan.studies.design import read_design

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    lines = (shlex.split(line, comments=True) for line in text.splitlines())
    return [words[1:] for words in lines if words[:1] == ["greyswan"]]


@pytest.mark.parametrize(
    ("page", "languages", "said"),
    [
        ("README.md", ["python"], ["tail error"]),
        ("docs/quickstart.md", ["sh"], ["Stable and physical? YES", "R = 100"]),
        ("docs/audit.md", ["python", "sh"], ["frequency? NO", "too weak", '"truth": null']),
        ("docs/extending.md", ["python"], ["'return_period': 1000", "too weak: value max"]),
    ],
)
def test_a_page_runs_and_says_what_it_promises(
    page, languages, said, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for language, text in blocks(ROOT / page, *languages):
        if language == "python":
            exec(text, {})
        for words in commands(text) if language == "sh" else ():
            app(words, standalone_mode=False)
    printed = " ".join(capsys.readouterr().out.split())
    assert all(words in printed for words in said), printed


@pytest.mark.slow
def test_the_notebook_finds_a_gray_swan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    notebook, names = (ROOT / "docs/notebooks/gray-swans.ipynb").read_text(encoding="utf-8"), {}
    for cell in json.loads(notebook)["cells"]:
        exec("".join(cell["source"]) * (cell["cell_type"] == "code"), names)
    assert names["found"]["examples"].observed.min() > names["strongest"]


class CheckedError(Exception):
    pass


def test_every_command_in_the_manual_has_valid_options(monkeypatch):
    def checking(function):
        def check(*arguments, **options):
            named = function.__kwdefaults__ or function.__wrapped__.__kwdefaults__
            check_options(function, {key: options[key] for key in options.keys() & named.keys()})
            raise CheckedError

        return check

    found = [words for page in PAGES for _, text in blocks(page, "sh") for words in commands(text)]
    for name in {words[0] for words in found}:
        monkeypatch.setattr(greyswan, name, checking(getattr(greyswan, name)))
    for words in found:
        with pytest.raises(CheckedError):
            app(words, standalone_mode=False)
    assert len(found) > 30


def test_the_manuals_settings_are_valid(tmp_path):
    (_, study), (_, cluster) = (
        blocks(ROOT / f"docs/{name}.md", "toml")[0] for name in ("studies", "cluster")
    )
    (tmp_path / "study.toml").write_text(study + cluster)
    assert read_design(tmp_path / "study.toml").cluster == Settings(
        **tomllib.loads(cluster)["cluster"]
    )


def test_the_code_is_laid_out_as_the_map_says():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    order, source = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE), ROOT / "src/greyswan"
    assert set(order) == {path.stem for path in source.glob("[a-z]*") if path.suffix != ".typed"}
    for path in source.rglob("*.py"):
        part = Path(path.relative_to(source).parts[0]).stem
        used = re.findall(r"from greyswan(?:\.| import )(\w+)", path.read_text(encoding="utf-8"))
        assert part not in order or set(used) <= set(order[: order.index(part) + 1]), path
