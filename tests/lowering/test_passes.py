"""What holds of all passes."""

import re
from pathlib import Path

from rt_types.lowering.pipeline import ALL_PASSES


def test_each_pass_has_a_filecheck_test():
    texts = (path.read_text() for path in (Path(__file__).parent / "passes").glob("*.mlir"))
    commands = [re.search("// RUN: .*", text)[0] for text in texts if "// CHECK" in text]
    tested = set(re.findall(r"rt-[\w-]+", " ".join(commands)))
    assert {kind.name for kind in ALL_PASSES} - tested == set()
