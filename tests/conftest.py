"""Collects `.mlir` files: each `// RUN: rt-types ...` line runs on the file, and filecheck judges it."""

import os
import pickle
import re
import shlex
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest
import upstream
from click.testing import CliRunner

from rt_types.cli import main
from rt_types.compiler import cache


def pytest_configure(config):
    """A run has a cache of its own, which its workers and their subprocesses inherit."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="rt-types-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["RT_TYPES_CACHE_DIR"] = folder.name
        os.environ.pop("RT_TYPES_CACHE", None)


@pytest.fixture(autouse=True, scope="session")
def kernels_as_from_the_cache():
    """In this process each kernel is compiled anew, since a test may have patched the compiler.
    It then goes through a pickle, so every test also shows that a hit behaves as a miss does."""

    def fetch(key, make, is_valid=bool):
        found = pickle.loads(pickle.dumps(make()))
        assert is_valid(found)
        return found

    stand_in = SimpleNamespace(**vars(cache) | {"fetch": fetch})
    with pytest.MonkeyPatch.context() as patch:
        for name in "module.disk", "loading.disk", "jit.units.cache":
            patch.setattr(f"rt_types.runtime.{name}", stand_in)
        yield


def pytest_collect_file(parent, file_path):
    if file_path.suffix == ".mlir" and "// RUN:" in file_path.read_text():
        return MlirFile.from_parent(parent, path=file_path)
    return None


class MlirFile(pytest.File):
    def collect(self):
        yield MlirItem.from_parent(self, name="filecheck")
        if "// RUN: rt-types opt" in self.path.read_text():
            yield MlirItem.from_parent(self, name="upstream")


class MlirItem(pytest.Item):
    def runtest(self):
        (command,) = re.findall(r"// RUN: rt-types (.*) \| filecheck %s", self.path.read_text())
        arguments = [str(self.path) if word == "%s" else word for word in shlex.split(command)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if self.name == "upstream":
            generic = CliRunner().invoke(main, [*arguments, "--generic"]).output
            generic = re.sub(r'"async\.(start|wait)"', r'"rt.\1"', generic)  # These two are ours.
            # Until the context is threaded, the text has `rt` ops, which upstream cannot parse.
            texts = [generic] if re.search(r'[ !#"]rt\.', generic) else [generic, result.output]
            for text in texts:
                upstream.run("mlir-opt", "--allow-unregistered-dialect", text=text)
            return
        command = [sys.executable, "-m", "filecheck", str(self.path)]
        checked = subprocess.run(command, input=result.output, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout + checked.stderr

    def reportinfo(self):
        return self.path, 0, f"{self.path.name}: {self.name}"


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `rt-types` in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda *words, input=None: CliRunner().invoke(
        main, list(map(str, words)), input, catch_exceptions=False
    )
