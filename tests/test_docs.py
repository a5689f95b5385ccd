"""The manual's examples run, its options exist, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support import ROOT, invoke
from wearwire.cli.main import wearwire

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh", "python")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    """A page's blocks run in order in one folder, and its Python blocks share their names.

    A tutorial's commands go through a shell, as a reader's do. Other pages' run in this process
    where they can, which saves importing the libraries for each.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "example"}
    for language, code in blocks(page, "sh", "python"):
        lines = code.replace("\\\n", " ").splitlines()
        if language == "python":
            exec(code, names)
        elif "tutorial" in page.name or not all(line.startswith("wearwire ") for line in lines):
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        else:
            for line in lines:
                result = invoke(*shlex.split(line, comments=True)[1:])
                assert result.exit_code == 0, result.stderr


@every_page
def test_commands_that_cannot_run_here_have_real_options(page):
    lines = "\n".join(code for _, code in blocks(page, "console")).replace("\\\n", " ")
    for line in re.findall(r"^\$ (?:\S*/)?wearwire (.*)", lines, re.M):
        words, command = shlex.split(line, comments=True), wearwire
        while isinstance(command, click.Group) and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
        known = {
            flag for option in command.params for flag in (*option.opts, *option.secondary_opts)
        }
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
