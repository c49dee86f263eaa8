"""import-linter checks the layers. This checks the files within them."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
MAX_FILES_PER_FOLDER = 20


def modules():
    for folder in "rt_types", "abi", "dialects":
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            name = ".".join(parts if folder == "rt_types" else ("rt_types", *parts))
            yield name.removesuffix(".__init__"), path


def imported_by(path, known):
    for node in ast.parse(path.read_text()).body:
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            member = f"{node.module}.{alias.name}"
            yield member if member in known else node.module


def test_no_files_import_each_other_in_a_circle():
    known = dict(modules())
    graph = {name: known.keys() & imported_by(path, known) for name, path in known.items()}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("rt_types.abi.targets") < order.index("rt_types.compiler.driver")


def test_no_folder_is_a_heap():
    folders = {path.parent for _, path in modules()}
    assert [f for f in folders if len(list(f.glob("[!_]*.py"))) > MAX_FILES_PER_FOLDER] == []
