"""MkDocs hooks that make the pages which come from elsewhere: the README, and the code."""

import re
from pathlib import Path

import typer
from mkdocs.structure.files import File

import greyswan
from greyswan.cli.commands import app


def front():
    """The README, without its links to files that are not in the manual."""
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    return re.sub(r"\[([^]]*)\]\((?!docs/|https:)[^)]*\)", r"\1", text).replace("](docs/", "](")


def options():
    group, parts = typer.main.get_command(app), ["# Every option"]
    for name, command in group.commands.items():
        context = command.make_context(f"greyswan {name}", [], resilient_parsing=True)
        context.terminal_width = 90
        parts += [f"## {name}", f"```text\n{command.get_help(context)}\n```"]
    return "\n\n".join(parts)


def api():
    named = (getattr(greyswan, name) for name in greyswan.__all__)
    entries = [f"::: {one.__module__}.{one.__name__}" for one in named]
    return "\n\n".join(["# Python functions", "Each is `greyswan.NAME`.", *entries])


def on_files(files, config):
    for name, make in (("index", front), ("options", options), ("api", api)):
        files.append(File.generated(config, f"{name}.md", content=make()))
