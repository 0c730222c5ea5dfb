import inspect
import re
import runpy
import shlex
from annotationlib import Format
from pathlib import Path
from pkgutil import resolve_name

import gymnasium
import pytest
import typer

import cloudenvs
from cloudenvs.cli import app
from cloudenvs.registry import BUILT_IN_NAMES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_generated_tables_match_the_code(name):
    script = runpy.run_path(str(ROOT / "scripts/update_docs.py"))
    page = (ROOT / f"docs/environments/{name}.md").read_text(encoding="utf-8")
    assert page == script["build_environment_page"](name), "run scripts/update_docs.py"


def test_the_api_reference_matches_the_docstrings():
    script = runpy.run_path(str(ROOT / "scripts/update_docs.py"))
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert page == script["build_api_page"](), "run scripts/update_docs.py"


def test_every_public_function_documents_each_parameter():
    for reference in runpy.run_path(str(ROOT / "scripts/update_docs.py"))["PUBLIC_NAMES"]:
        function = resolve_name(reference)
        if inspect.isfunction(function):
            for parameter in inspect.signature(function, annotation_format=Format.STRING).parameters:
                assert re.search(rf"^ +\**{parameter}: ", function.__doc__, re.MULTILINE), (
                    reference,
                    parameter,
                )


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_their_anchors_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), (path, anchor)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run_and_their_policies_take_only_valid_actions(page, tmp_path, monkeypatch):
    """A page's blocks run in order. Those marked `py` need files or a cluster that only the reader has."""
    monkeypatch.chdir(tmp_path)
    names = {"cloudenvs": cloudenvs, "gym": gymnasium}
    for block in read_code_blocks(page, "python"):
        exec(block, names)
        if "table = cloudenvs.evaluate" in block:
            assert names["table"].attrs["failures"] == {}
            assert names["table"]["invalid_actions"].sum() == 0


def test_the_documented_python_policy_respects_the_action_mask():
    names = {"cloudenvs": cloudenvs, "ID": "provisioning"}
    blocks = read_code_blocks(ROOT / "docs/interfaces.md", "python")
    exec(next(block for block in blocks if "def fewest_jobs" in block), names)
    table = cloudenvs.evaluate("pool-balancing", [names["fewest_jobs"]], episodes=1)
    assert table["invalid_actions"].sum() == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_shell_commands_use_existing_options(page):
    commands = typer.main.get_command(app).commands
    text = "".join(read_code_blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^(?:cloudenvs|scripts/run) +(\w.*)", text, flags=re.MULTILINE):
        command, *arguments = shlex.split(line, comments=True)
        options = {name for each in commands[command].params for name in (*each.opts, *each.secondary_opts)}
        assert {argument for argument in arguments if argument.startswith("--")} <= options, line
