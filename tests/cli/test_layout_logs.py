"""`rt-types layout` on out-of-memory reports, HLO dumps, and two layouts of one shape."""

import inspect
import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from layout_model import random_layout, random_sizes
from rich.console import Console

from rt_types import parse_shape
from rt_types.cli.layout.pictures import draw_pair

VECTORS = Path(__file__).parents[1] / "vectors"
HBM, COPIES = ((VECTORS / name).read_text() for name in ("hbm.log", "copies.hlo"))
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
GPU = """W0102 bfc_allocator.cc:501] Allocator (GPU_0_bfc) ran out of memory trying to allocate 3.00GiB (rounded to 3221225472)requested by op
Limit:                      8589934592
InUse:                      7516192768
XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 3221225400 bytes.
BufferAssignment OOM Debugging.
BufferAssignment stats:
             parameter allocation:  512.00MiB
        maybe_live_out allocation:         4B
     preallocated temp allocation:    3.00GiB
  preallocated temp fragmentation:         0B (0.00%)
Peak buffers:
\tBuffer 1:
\t\tSize: 2.00GiB
\t\tOperator: op_name="jit(loss)/exp" source_file="/src/loss.py" source_line=9
\t\tXLA Label: fusion
\t\tShape: f32[16384,32768]
\t\t==========================

\tBuffer 2:
\t\tSize: 512.00MiB
\t\tEntry Parameter Subshape: f32[4096,32768]
\t\t==========================
"""
SPILL = """Ran out of memory in memory space vmem. Used 21.06M of 16.00M vmem.
  Largest program allocations in vmem:
  1. Size: 21.00M
     XLA label: register allocator spill slots call depth 2
     Allocation type: scoped
  2. Size: 64.0K
     Shape: f32[128,5]{1,0:T(8,128)}
"""
MISMATCH = "an operand of shape f32[12,256]: expected {1,0:T(128)S(1)}, got {1,0:T(8,128)S(1)}\n"


@pytest.fixture
def read(command):
    return lambda text: json.loads(command("layout", "-", "--json", input=text).stdout)


def headline(failure):
    return tuple(failure[key] for key in ("space", "needed_bytes", "available_bytes"))


def sources(group):
    return [
        (each["operator"], each["source_file"], each["source_line"]) for each in group["origins"]
    ]


def test_a_tpu_report(read):
    [failure] = read(HBM)["out_of_memory"]
    assert headline(failure) == ("hbm", 18.25 * GIB, 15.75 * GIB)
    parts = {part["name"]: part["size_bytes"] for part in failure["parts"]}
    assert parts == {"reserved": 256 * MIB, "program": 12.25 * GIB, "arguments": 6 * GIB}
    keys = ("count", "total_bytes", "saved_bytes")
    assert [tuple(group[key] for key in keys) for group in failure["allocations"]] == [
        (2, 6 * GIB, 0), (1, 4 * GIB, 4000 * MIB), (1, 256 * MIB, 192 * MIB), (1, 21 * MIB, 0)
    ]  # fmt: skip
    assert failure["saved_bytes"] == 4192 * MIB
    blocks = [(f"jit(step)/block_{n}/attend/dot_general", "/src/attend.py", 88) for n in (0, 1)]
    assert sources(failure["allocations"][0]) == blocks
    assert sources(failure["allocations"][2]) == [("stem/conv", None, None)]


def test_a_gpu_report(read):
    [failure] = read(GPU)["out_of_memory"]
    assert headline(failure) == ("gpu", 3221225400, GIB) and failure["is_one_request"]
    assert [part["name"] for part in failure["parts"]] == ["arguments", "results", "temporaries"]
    first, second = failure["allocations"]
    assert sources(first) == [("jit(loss)/exp", "/src/loss.py", 9)]
    assert (second["shape"], second["origins"][0]["type"]) == ("f32[4096,32768]", "argument")


def test_the_answer_comes_first_and_needs_no_shape(command):
    output = command("layout", "-", input=SPILL).output
    first = (
        "<stdin>:1: out of memory in vmem: 21.06 MiB needed, 16.00 MiB available, 5.06 MiB short"
    )
    assert output.startswith(first)
    assert output.index("1. 21.00 MiB: register allocator spill") < output.index("f32[128,5]")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ran out of memory in memory space smem. Used 1.50M of 1.00M smem.", ("smem", 1.5 * MIB, MIB)),
        ("Ran out of memory on HBM, the total memory required for HLO temporaries (20.00G) exceeds available HBM (15.75G).", ("hbm", 20 * GIB, 15.75 * GIB)),
        ("TPU TensorCore Hbm usage: 30.00G, SparseCore Hbm usage 4.50G, exceeding available bytes: 32.00G", ("hbm", 34.5 * GIB, 32 * GIB)),
        ("Attempting to allocate 8.00M. That was not possible. There are 512.0K free.", (None, 8 * MIB, 512 * KIB)),
        ("Attempting to reserve 2.00G at the bottom of memory. That was not possible. There are 0B free, 0B reserved", (None, 2 * GIB, 0)),
        ("Allocation (size=4096) would exceed memory (size=1024) :: #allocation1 [shape = 'u8[4096]{0}', space=vmem, tag = 'scratch']", ("vmem", 4096, 1024)),
        ("Out of memory while trying to allocate 1.50GiB with allocator GPU_0_bfc", (None, 1.5 * GIB, None)),
    ],
)  # fmt: skip
def test_other_headlines(read, text, expected):
    assert list(map(headline, read(text)["out_of_memory"])) == [expected]


def test_jaxlib_running_out_is_read(read):
    jnp = pytest.importorskip("jax.numpy")
    with pytest.raises(Exception, match="memory") as caught:
        jnp.zeros((1 << 30, 1 << 28), np.uint8).block_until_ready()
    assert read(str(caught.value))["out_of_memory"][0]["needed_bytes"] == 1 << 58


def test_the_instruction_that_overflows_its_scope_is_named_and_is_no_copy(read):
    found = read(
        "Ran out of memory in memory space vmem while allocating on stack for %copy.1 = f32[8]{0} copy(%x), "
        'metadata={op_name="jit(f)/pad" source_file="C:\\\\new\\\\train.py" source_line=3}. '
        "Scoped allocation with size 18.00M and limit 16.00M exceeded scoped vmem limit by 2.00M."
    )
    [failure] = found["out_of_memory"]
    assert headline(failure) == ("vmem", 18 * MIB, 16 * MIB) and not found["copies"]
    assert sources({"origins": [failure["failed_in"]]}) == [("jit(f)/pad", r"C:\new\train.py", 3)]


def test_an_old_report_of_vmem_has_no_sizes(command):
    entries = (
        f"  XLA label: {label}\n  Allocation type: scoped\n\n"
        for label in ("spills", "%f.1 = f32[] g()", "spills")
    )
    text = "Ran out of memory in memory space vmem.\nLargest program allocations in vmem:\n"
    output = command("layout", "-", input=text + "".join(entries)).output
    assert "1. spills, of unstated size, 2 times" in output and "2. f.1," in output


def test_an_ordinary_log_has_no_findings(read):
    found = read(
        "Batch Size: 32\nShape: f32[3,5]{1,0}\n1. Size: 4G\nUsed 3G of 4G disk\ny = x1[3] + c2[0]\n"
        "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.06GiB with freed_by_count=0.\n"
        '%a = f32[3,5]{0,1} add(f32[3,5]{1,0} %b), metadata={op_name="expected"}\n'
    )
    assert [found[key] for key in ("out_of_memory", "unknown_shapes", "mismatches")] == [[]] * 3


@pytest.mark.parametrize(
    ("shape", "size", "assumed"),
    [
        ("f32[2,1000]{1,0}", "8.0K", "{1,0:T(2,128)}"),
        ("f32[2,1000]{1,0}", "32.0K", "{1,0:T(8,128)}"),
        ("pred[8,128]{1,0}", "4.0K", "{1,0:T(8,128)E(32)}"),
        ("f32[]", "1.0K", "{:T(256)}"),
        ("f32[2,1000]{1,0}", "20.0K", None),
    ],
)
def test_the_usual_tiles_are_tried(read, shape, size, assumed):
    [entry] = read(f"1. Size: {size}\nShape: {shape}\nUnpadded size: 4B\n")["shapes"]
    assert entry["assumed_shape"] == (assumed and shape.partition("{")[0] + assumed)
    assert entry["is_sized_by_log"] == (assumed is None)


def without_places(value):
    if isinstance(value, dict):
        return {
            key: without_places(item) for key, item in value.items() if key not in ("line", "lines")
        }
    return list(map(without_places, value)) if isinstance(value, list) else value


SAVED = {
    "prefixed": lambda text: re.sub(r"(?m)^", "2031-01-02 09:14:41.5: E 17 util.cc:76] (pid=4) ", text),
    "coloured": lambda text: re.sub(r"(Size:|%?copy|f32)", "\x1b[1;31m\\1\x1b[0m", text),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "from a web page": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
    "json": lambda text: json.dumps({"message": text, "level": "error"}),
    "json twice": lambda text: json.dumps(json.dumps({"message": text})),
    "json lines": lambda text: "\n".join(json.dumps({"text": line}) for line in text.splitlines()),
    "repr": lambda text: repr(RuntimeError(f"'{text}")),
    "notebook": lambda text: json.dumps({"text": f"\x1b[31m{text}".splitlines(True)}, indent=1),
}  # fmt: skip


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("text", [HBM, GPU, SPILL, COPIES, MISMATCH], ids=range(5))
def test_the_findings_are_the_same_however_the_text_was_saved(read, text, form):
    assert without_places(read(SAVED[form](text))) == without_places(read(text))


@pytest.mark.parametrize(
    "text",
    [HBM * 2, HBM[:1200] + "\n" + HBM, "".join(2 * line for line in HBM.splitlines(True))],
    ids=["twice", "cut short", "interleaved"],
)
def test_a_repeated_report_counts_once(read, text):
    [failure] = read(text)["out_of_memory"]
    assert (failure["num_allocations"], failure["total_bytes"]) == (5, (10240 + 277) * MIB)


def test_different_reports_stay_apart(read):
    spaces = [each["space"] for each in read(HBM + SPILL + GPU + HBM)["out_of_memory"]]
    assert spaces == ["hbm", "vmem", "gpu"]


def test_an_unknown_element_type_is_named_and_its_allocation_counts(command):
    output = command("layout", "-", input=HBM.replace("bf16[24", "mx9[24")).output
    assert (
        "1. 6.00 GiB = 2 x 3.00 GiB: mx9[24," in output and "element type mx9 is unknown" in output
    )


def test_users_text_stays_text(command):
    output = command("layout", "-", input=HBM.replace("/src/cloud", "[red]:x:\x07\x1b]0;")).output
    assert r"[red]:x:\x07\x1b]0;.py:41" in output


def test_the_copies_of_a_dump(read):
    found = read(COPIES)
    keys = (
        "name",
        "size_bytes",
        "is_reordered",
        "fusion",
        "is_in_loop",
        "source_line",
        "origin_of",
    )
    assert [tuple(copy[key] for key in keys) for copy in found["copies"]] == [
        ("transpose.1", 512 * KIB, True, "fusion", False, 12, "fusion"),
        ("copy.4", 512 * KIB, True, None, False, 41, None),
        ("copy.2", 32 * KIB, False, None, True, 7, "loop"),
        ("copy-start", 16 * KIB, False, None, False, None, None),
        ("reshape.1", 12 * KIB, True, None, False, 44, "transpose.2"),
    ]
    assert [each["name"] for each in found["bitcasts"]] == ["copy.1", "transpose.2"]
    assert found["copies"][1]["source"] == "f32[1024,3]{0,1:T(4,128)}"


def test_a_fragment_of_a_dump_claims_no_bitcast(command):
    output = command("layout", "%t = f32[5,3]{0,1} transpose(%x), dimensions={1,0}").output
    assert "? -> f32[5,3]{0,1}" in output and "unless it is a bitcast" in output


def test_what_jaxlib_prints(read):
    jax = pytest.importorskip("jax")
    line = inspect.currentframe().f_lineno + 1
    lowered = jax.jit(lambda x: x.T).lower(np.ones((30, 5), np.float32))
    before, after = read(lowered.as_text("hlo", debug_info=True)), read(lowered.compile().as_text())
    assert before["unassigned_modules"] and not before["copies"] and not after["unassigned_modules"]
    [view], [copy] = before["bitcasts"], after["copies"]
    assert (copy["size_bytes"], copy["is_reordered"], copy["result"]) == (
        600,
        True,
        "f32[5,30]{1,0}",
    )
    assert {(each["source_file"], each["source_line"]) for each in (view, copy)} == {
        (__file__, line)
    }


def test_a_transpose_is_a_bitcast_exactly_where_the_model_keeps_its_slots(read):
    rng, lines, expected = random.Random(0), [], set()
    for number in range(150):
        sizes = tuple(size or 1 for size in random_sizes(rng, rng.randint(1, 3), largest=3))
        order = rng.sample(range(len(sizes)), len(sizes))
        turned = [sizes[axis] for axis in order]
        source, result = (random_layout(rng, len(sizes), matches=True) for _ in "ab")
        lines.append(
            f"t{number} = {result.shape_text('u8', turned)} transpose({source.shape_text('u8', sizes)} x), "
            f"dimensions={{{','.join(map(str, order))}}}"
        )
        is_kept = np.array_equal(source.offsets(sizes).transpose(order), result.offsets(turned))
        if is_kept and source.slots(sizes).size >= result.slots(turned).size:
            expected.add(f"t{number}")
    found = read("\n".join(lines))
    assert {each["name"] for each in found["bitcasts"]} == expected
    assert 20 < len(expected) == 150 - found["num_copies"] < 130


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        ("for an operand of shape f32[4,6]: expected {1,0:T(2)}, got {0,1}", ["expected", "got"]),
        ("XLA layout ({1,0:T(2)}) does not match Mosaic layout ({0,1}) for an operand of shape f32[4,6].", ["XLA", "Mosaic"]),
        ("Executable expected shape f32[4,6]{1,0:T(2)} for argument 0 but got incompatible shape f32[4,6]{0,1}", ["expected", "got"]),
        ("Argument does not match the layout of parameter 0:\n want f32[4,6]{1,0:T(2)},\n got f32[4,6]{0,1}", ["want", "got"]),
    ],
)  # fmt: skip
def test_mismatch_messages(read, text, roles):
    [mismatch] = read(f"{text}\n{text}")["mismatches"]
    sides = [(side["role"], side["shape"]) for side in mismatch["layouts"]]
    assert sides == list(zip(roles, ["f32[4,6]{1,0:T(2)}", "f32[4,6]{0,1}"], strict=True))


def test_the_mismatches_that_jax_reports(read):
    jax = pytest.importorskip("jax")
    from jax.experimental.layout import Format, Layout

    x = jax.device_put(np.ones((4, 6), np.float32), jax.devices()[0])
    function = jax.jit(lambda x: x + 1, in_shardings=Format(Layout((1, 0)), x.sharding))
    for call in function, function.lower(jax.ShapeDtypeStruct(x.shape, x.dtype)).compile():
        with pytest.raises(ValueError, match="layout") as caught:
            call(x)
        [mismatch] = read(str(caught.value))["mismatches"]
        assert {side["shape"] for side in mismatch["layouts"]} == {"f32[4,6]{1,0}", "f32[4,6]{0,1}"}


@pytest.mark.parametrize(
    ("words", "serves", "phrase"),
    [
        (["f32[3,5]", "{0,1}"], [False, False], "element (0, 1) moves from offset 1 to 3"),
        (["f32[8,128]", "{1,0}", "{1,0:T(8,128)}"], [True, True], "Yes, both ways"),
        (["{1,0}", "f32[5,128]{1,0:T(8,128)}"], [False, True], "Only from [second] to [first]"),
        (["f32[3]", "f32[3]{0:S(1)}"], [False, False], "In the memory space."),
        (["f32[?,3]", "{0,1}"], [None, None], "Unknown"),
        (["u8[4]", "{0:BP(4)(4)}"], [None, None], "In the bit planes."),
        (["f32[0,3]", "{0,1}"], [True, True], "Yes"),
    ],
)
def test_two_layouts_as_arguments(command, words, serves, phrase):
    found = json.loads(command("layout", *words, "--json").stdout)
    assert [side["serves_as_other"] for side in found["layouts"]] == serves
    assert phrase in command("layout", *words, "--svg", "both.svg").output
    texts = "".join(ElementTree.parse("both.svg").getroot().itertext())
    assert all(f"{side['role']}: {side['shape']}" in texts for side in found["layouts"])


def test_an_index_in_two_layouts(command):
    assert command("layout", "f32[3,5]", "{0,1}", "--index", "1,3").output.splitlines() == [
        "first: index (1, 3) is at offset 8 (byte 32)",
        "second: index (1, 3) is at offset 10 (byte 40)",
    ]


@pytest.mark.parametrize("width", [40, 80, 200])
def test_two_pictures_fit_the_terminal(width):
    console = Console(width=width)
    with console.capture() as capture:
        draw_pair(
            console,
            [parse_shape(f"bf16[4099,32001]{{{order}:T(8,128)}}") for order in ("1,0", "0,1")],
            "ab",
        )
    lines = capture.get().splitlines()
    assert max(map(len, lines)) <= width
    assert any("[a]" in line and "[b]" in line for line in lines) == (width >= 80)
