"""The known targets: their systems, their alignments, which are LLVM 22's, and their C ABIs."""

import platform
import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

from rt_types.errors import AbiError


class _Default(int):
    """The value of an option that was left out, which `is` tells from the same number given."""


DEFAULT_INDEX_BITS: int = _Default(64)

_SYSTEMS = {
    "amdhsa": "amdhsa", "android": "android", "cuda": "cuda", "emscripten": "emscripten",
    "wasi": "wasi", "apple": "darwin", "darwin": "darwin", "macos": "darwin", "ios": "darwin",
    "mingw": "windows", "msvc": "windows", "windows": "windows", "freebsd": "freebsd",
    "linux": "linux",
}  # fmt: skip

_THUMB_M = tuple(f"thumbv{version}" for version in "6m 7m 7em 8m.base 8m.main 8.1m.main".split())
_THUMB = (*_THUMB_M, "thumbv7", "thumbv7a", "thumbv7neon")


class CAbi(NamedTuple):
    """Where a target's C compilers agree with LLVM's lowering of a value. The defaults are safe."""

    passes_16_bit_floats: bool = False
    """Whether `_Float16` and `__bf16` are passed as LLVM's `half` and `bfloat` are."""
    splits_complex: bool = False
    """Whether LLVM passes a pair of floats just as C passes two float parameters."""
    caller_extends_results: bool = False
    """Otherwise a caller relies on a narrow integer result being extended to `extended_bits`."""
    extended_bits: int = 32
    """The width to which C extends a narrower integer in a register."""


_UNKNOWN_C_ABI = CAbi()
_NO_F16_C_ABI = CAbi(splits_complex=True, caller_extends_results=True)
_FULL_C_ABI = CAbi(passes_16_bit_floats=True, splits_complex=True, caller_extends_results=True)


@dataclass(frozen=True, slots=True)
class Target:
    triple: str
    pointer_bytes: int
    widest_integer_align_bytes: int
    align_64_bytes: int = 8
    """The alignment of `i64` and `f64`."""
    vector_128_align_bytes: int = 16
    f80_align_bytes: int = 16
    c: CAbi = _UNKNOWN_C_ABI
    index_bits: int = 64
    address_spaces: tuple[tuple[int, int], ...] = ()
    """The bits of a pointer, in each address space where they differ from `pointer_bytes`."""

    @property
    def is_gpu(self) -> bool:
        return self.architecture in ("amdgcn", "nvptx64")

    def pointer_bits(self, space: int) -> int:
        return dict(self.address_spaces).get(space, 8 * self.pointer_bytes)

    @property
    def instruction_set(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def architecture(self) -> str:
        """All of 32-bit Arm has one data layout and one back end, and counts as armv7."""
        return "armv7" if self.instruction_set in _THUMB else self.instruction_set

    @property
    def is_microcontroller(self) -> bool:
        return self.instruction_set in _THUMB_M

    @property
    def is_arm_hard_float(self) -> bool:
        """Otherwise 32-bit Arm passes floats in integer registers."""
        return self.architecture == "armv7" and "eabihf" in self.triple

    @property
    def system(self) -> str | None:
        """The operating system, if the triple names one."""
        return next((system for word, system in _SYSTEMS.items() if word in self.triple), None)

    @property
    def object_format(self) -> str:
        if self.architecture == "wasm32":
            return "wasm"
        return {"darwin": "Mach-O", "windows": "COFF"}.get(self.system or "", "ELF")

    @property
    def symbol_prefix(self) -> str:
        """What an object file, and so an `__asm__` label, puts before a name of C."""
        is_win32 = self.system == "windows" and self.architecture == "i686"
        return "_" if self.system == "darwin" or is_win32 else ""

    @property
    def has_threads(self) -> bool:
        """Whether `native/system/` has the code for this system's threads."""
        return self.system in ("android", "darwin", "linux")

    @property
    def callee_extends_results(self) -> bool:
        """Apple's systems ask this of the callee on every architecture."""
        return not self.c.caller_extends_results or self.system == "darwin"

    def runs_code_of(self, other: "Target") -> bool:
        """Code for no system in particular is in ELF files, as Linux's is."""
        ours, theirs = (
            (t.architecture, t.is_microcontroller, t.system or "linux", "-ios" in t.triple)
            for t in (self, other)
        )
        # A triple that names no float ABI may have either.
        is_stated = "eabi" in self.triple and "eabi" in other.triple
        return ours == theirs and not (
            is_stated and self.is_arm_hard_float != other.is_arm_hard_float
        )

    def scalar_align_bytes(self, bits: int) -> int:
        """A scalar is aligned as the next power of two is, up to the widest that LLVM lists."""
        natural = _natural_align_bytes(bits)
        if natural == 8:
            return self.align_64_bytes
        return min(natural, self.widest_integer_align_bytes)

    def vector_align_bytes(self, bits: int) -> int:
        return self.vector_128_align_bytes if bits == 128 else _natural_align_bytes(bits)


def _natural_align_bytes(bits: int) -> int:
    return 1 << ((bits - 1) // 8).bit_length()


MIXED_POINTER_SPACES = (270, 271, 272)
"""The address spaces of Microsoft's `__ptr32` and `__ptr64`."""
_PTR32 = ((270, 32), (271, 32))
_AMDGCN_SPACES = ((2, 32), (3, 32), (5, 32), (6, 32), (7, 160), (8, 128), (9, 192))


TARGETS = (
    Target("x86_64-linux-gnu", 8, 16, c=_FULL_C_ABI, address_spaces=_PTR32),
    Target("aarch64-linux-gnu", 8, 16, c=_FULL_C_ABI, address_spaces=_PTR32),
    Target("riscv32-unknown-elf", 4, 8, c=CAbi(splits_complex=True)),
    Target("riscv64-linux-gnu", 8, 16, c=CAbi(splits_complex=True, extended_bits=64)),
    Target(
        "i686-linux-gnu",
        4,
        16,
        align_64_bytes=4,
        f80_align_bytes=4,
        c=_NO_F16_C_ABI,
        address_spaces=((272, 64),),
    ),
    Target("armv7-linux-gnueabihf", 4, 8, vector_128_align_bytes=8),
    Target("wasm32-unknown-unknown", 4, 16),
    Target("nvptx64-nvidia-cuda", 8, 32, address_spaces=((6, 32),)),
    Target("amdgcn-amd-amdhsa", 8, 8, address_spaces=_AMDGCN_SPACES),
)

# MinGW's GCC passes 16-bit floats in integer registers, and 32-bit Windows aligns 64 bits to 8.
_MINGW_TARGETS = (
    Target("x86_64-w64-mingw32", 8, 16, c=_NO_F16_C_ABI, address_spaces=_PTR32),
    Target("aarch64-w64-mingw32", 8, 16, c=_FULL_C_ABI, address_spaces=_PTR32),
    Target(
        "i686-w64-mingw32", 4, 16, f80_align_bytes=4, c=_NO_F16_C_ABI, address_spaces=((272, 64),)
    ),
)

_ALIASES = {
    "amd64": "x86_64",
    "arm": "armv7",
    "arm64": "aarch64",
    "i386": "i686",
    "i586": "i686",
    "armv7a": "armv7",
    "armv7l": "armv7",
    **{name.replace("thumb", "arm"): name for name in _THUMB_M},
    "riscv32gc": "riscv32",
    "riscv32imac": "riscv32",
    "riscv32imc": "riscv32",
    "riscv64gc": "riscv64",
}

# The other parts that a triple may have, without a change to any size or alignment. Windows and
# Apple's systems do change them on 32-bit machines, and so does an environment such as `gnux32`.
_PLAIN_PARTS = {
    "cuda", "eabi", "eabihf", "elf", "gnu", "gnueabi", "gnueabihf", "linux", "musl", "musleabi",
    "musleabihf", "none", "nvidia", "pc", "unknown", "wasi", "wasip", "alpine", "android",
    "emscripten", "redhat", "suse", "amazon", "conda", "amd", "amdhsa",
}  # fmt: skip
_PLAIN_PARTS_64 = _PLAIN_PARTS | {
    "apple", "darwin", "freebsd", "ios", "macos", "macosx", "msvc", "sim", "simulator", "windows",
}  # fmt: skip
_MINGW_PARTS = {"gnu", "gnullvm", "mingw", "pc", "unknown", "w64", "windows"}


def find_target(triple: str | None = None, index_bits: int = 64) -> Target:
    """The target of a triple or a bare architecture; by default the host."""
    if not isinstance(index_bits, int) or index_bits not in (32, 64):
        raise AbiError(f"index_bits must be 32 or 64, not {index_bits!r}")
    name = _host_triple() if triple is None or triple == "host" else str(triple)
    architecture, *parts = name.lower().replace("x86-64", "x86_64").split("-")
    architecture = _ALIASES.get(architecture, architecture)
    if not parts and architecture in _THUMB:
        parts = ["none", "eabi"] if architecture in _THUMB_M else ["linux", "gnueabihf"]
    is_mingw = "mingw32" in parts or ("windows" in parts and parts[-1].startswith("gnu"))
    for target in _MINGW_TARGETS if is_mingw else TARGETS:
        spelling = "-".join([architecture, *parts]) if parts else target.triple
        found = replace(target, triple=spelling, index_bits=int(index_bits))
        is_named = target.architecture == (found.architecture if parts else architecture)
        plain = _MINGW_PARTS if is_mingw else _parts_of(found)
        if is_named and all(part in plain or part.rstrip("0123456789.") in plain for part in parts):
            return found
    listed = ", ".join(target.triple for target in TARGETS)
    raise AbiError(
        f"unknown target {name!r}\nnote: the known targets are {listed}, and their triples for "
        f"macOS, iOS, Android, MinGW and Thumb ({', '.join(_THUMB)})"
    )


def _parts_of(target: Target) -> set[str]:
    if target.is_microcontroller:
        return {"eabi", "eabihf", "none", "unknown"}
    if target.architecture == "armv7":
        return _PLAIN_PARTS | {"androideabi"}
    return _PLAIN_PARTS_64 if target.pointer_bytes == 8 else _PLAIN_PARTS


def _host_triple() -> str:
    system = {"darwin": "-apple-darwin", "win32": "-pc-windows-msvc"}.get(sys.platform, "")
    return platform.machine() + system
