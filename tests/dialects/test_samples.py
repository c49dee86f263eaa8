"""Each sample holds every op of a dialect in each of its forms. Upstream says what they mean."""

from pathlib import Path

import pytest
import upstream

from rt_types.dialects.registry import new_context
from rt_types.dialects.source import read_module

SAMPLES = Path(__file__).parent / "samples"
DIALECTS = ["vector"]


def sample(dialect):
    return (SAMPLES / f"{dialect}.mlir").read_text()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_sample_means_the_same_after_printing(dialect):
    assert upstream.survives(sample(dialect))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_sample_has_every_op(dialect):
    context = new_context()
    context.load_registered_dialect(dialect)
    defined = {op.name for op in context.get_dialect(dialect).operations}
    assert defined <= {op.name for op in read_module(sample(dialect)).walk()}
