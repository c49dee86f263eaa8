"""Every block of the manual runs, in its page's order, and so does every example.

| Block | What is done with it |
|---|---|
| `python` | Runs in the page's namespace, and asserts what it shows |
| `sh` | Each line succeeds. `make` only plans. |
| `console` | Each `$` line prints what follows it, where `...` stands for anything |
| `mlir`, `c`, `cpp` | Is saved under the name in its first comment, which a later block uses |
| `diff` | Is applied to a copy of the source, on which the rest of the page runs |
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import upstream

from rt_types.lowering.passes import PASSES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = sorted(path for path in ROOT.glob("examples/*") if path.is_file())
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Reader:
    """Follows a page. A guide must do without the files of a checkout, as a wheel's user does."""

    def __init__(self, command, has_checkout):
        self.command, self.names = command, {}
        self.source, self.python_so_far = None, ""
        for folder in ("examples", "tests/vectors") * has_checkout:
            shutil.copytree(ROOT / folder, folder)

    def python(self, code):
        if self.source:
            self.python_so_far += code
            self._succeed(["python", "-c", self.python_so_far])
        else:
            exec(code, self.names)

    def sh(self, lines):
        for line in lines.replace("\\\n", "").splitlines():
            command, _, saved = line.partition(" > ")
            printed = self._succeed(shlex.split(command, comments=True))
            if saved:
                Path(saved).write_text(printed)

    def console(self, session):
        before, *steps = re.split(r"^\$ ", session, flags=re.MULTILINE)
        assert not before
        for step in steps:
            line, _, shown = step.partition("\n")
            failed, printed = self._run(shlex.split(line, comments=True))
            assert failed == shown.startswith("Error:"), printed
            parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
            assert re.search(".*".join(parts), " ".join(printed.split())), printed

    def file(self, text):
        Path(re.match(r"// (\S+)\n", text)[1]).write_text(text)

    mlir = c = cpp = file

    def diff(self, hunks):
        if not self.source:
            self.source = Path("source").absolute()
            for folder in "abi", "dialects", "rt_types":
                shutil.copytree(ROOT / folder, self.source / folder, symlinks=True)
        for hunk in re.split(r"^--- ", hunks, flags=re.MULTILINE)[1:]:
            name, *lines = hunk.splitlines()
            old, new = (
                "".join(f"\n{line[1:]}" for line in lines if not line.startswith(other)) + "\n"
                for other in "+-"
            )
            text = (self.source / name).read_text()
            assert text.count(old) == 1, hunk
            (self.source / name).write_text(text.replace(old, new))

    def text(self, diagram):
        """There is nothing to run."""

    def _succeed(self, words):
        failed, printed = self._run(words)
        assert not failed, printed
        return printed

    def _run(self, words):
        program, *arguments = words
        if program == "rt-types" and not self.source:
            done = self.command(*arguments)
            return done.exit_code != 0, done.output
        starts = {
            "make": ["make", "--dry-run", "-C", ROOT],
            "python": [sys.executable],
            "rt-types": [sys.executable, "-m", "rt_types"],
            "xdsl-opt": [sys.executable, "-m", "xdsl.tools.xdsl_opt"],
        }
        compiler = {"cc": "gcc", "c++": "g++", "rustc": "rustc"}.get(program)
        start = [upstream.tool(compiler)] if compiler else starts.get(program, [program])
        environment = os.environ | {"PYTHONPATH": str(self.source or ROOT)}
        done = subprocess.run([*start, *arguments], capture_output=True, text=True, env=environment)
        return done.returncode != 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text()], ids=lambda page: page.name
)
def test_the_blocks_of_a_page_hold(page, command):
    text, reader = page.read_text(), Reader(command, page.parent.name != "guides")
    assert "```" not in BLOCK.sub("", text)
    for block in BLOCK.finditer(text):
        getattr(reader, block[1])(block[2])
        if block[1] in ("mlir", "c", "cpp"):
            name = block[2].split()[1]
            assert any(name in later for _, later in BLOCK.findall(text, block.end()))
    for picture in re.findall(r"\(pictures/(\w+\.svg)\)", text) * (page.name == "layouts.md"):
        assert Path(picture).read_text() == (page.parent / "pictures" / picture).read_text()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs(example, tmp_path):
    """A script asserts what it shows. Any other file is run by a block of the manual, and so is
    a program that needs a built library."""
    if example.suffix == ".py" and not example.name.startswith("call_from_"):
        subprocess.run([sys.executable, example], check=True, cwd=tmp_path, timeout=300)
    else:
        blocks = (code for page in PAGES for _, code in BLOCK.findall(page.read_text()))
        assert any(f"examples/{example.name}" in code for code in blocks)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    paths = [path.as_posix() for path in (*ROOT.glob("*"), *ROOT.glob("[!.]*/**/*"))]
    for name in re.findall(r"`(\w[\w/]*(?:/|\.py|\.ll))`", page.read_text()):
        assert any(f"{path}/".endswith(f"/{name.rstrip('/')}/") for path in paths), name


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()
    ] == []


def test_the_architecture_names_every_package():
    page = (ROOT / "docs/architecture.md").read_text()
    packages = {path.parent.name for path in ROOT.glob("rt_types/**/__init__.py")}
    assert {name for name in packages if f"{name}/`" not in page} <= {"rt_types"}


def test_the_manual_lists_every_pass():
    manual = "".join(page.read_text() for page in PAGES)
    assert {*re.findall(r"^\| `(rt-[\w-]+)` \|", manual, re.MULTILINE), "rt-lower"} == {*PASSES}
