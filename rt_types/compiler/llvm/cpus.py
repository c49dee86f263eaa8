"""What to tell LLVM about a target and a CPU, and what LLVM knows about that CPU."""

import platform
import re
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from rt_types.abi.targets import Target, find_target
from rt_types.compiler.llvm.cpu_names import CPU_NAMES
from rt_types.errors import ArgumentError

# What each level of x86-64 adds. Code for this process may ask only for one that the host has.
_X86_LEVELS = {
    "x86-64": (),
    "x86-64-v2": ("cx16", "popcnt", "sse4.1", "sse4.2", "ssse3"),
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
    "x86-64-v4": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
}
_X86_VECTORS = ("ssse3", "avx", "avx2", "f16c", "fma", "avx512f", "avx512bw", "avx512fp16")
"""The features by which the passes and the support code choose."""
_XEON_PHI = ("knl", "knm")
"""They get AVX2, since LLVM 22 aborts on vectors of f16 with AVX-512F but without AVX-512BW."""

# These flush subnormals to zero: x86's narrowing to bf16, and Arm's MVE and scalar NEON.
_X86_FLUSHING = "-avx512bf16,-avxneconvert"
_FLUSHING = {"x86_64": _X86_FLUSHING, "i686": _X86_FLUSHING, "armv7": "-mve.fp,-neonfp"}
_SLOW_ON_ZEN = ",+prefer-no-gather,+prefer-no-scatter"
"""With AVX-512, LLVM would choose these over scalar loads and stores that are twice as fast."""
_NEON_ARITHMETIC = re.compile(r"(?m)^\tv(?!abs|neg|mov|cvt\.)\w+\.f32\s+[dq]\d")


class Cpu(NamedTuple):
    """The arguments of a target machine."""

    name: str
    features: str = ""
    abi: str = ""


# For each instruction set, what its usual C compilers assume.
_BASELINES = {
    "x86_64": Cpu("x86-64"),
    "aarch64": Cpu("generic"),
    "riscv32": Cpu("generic-rv32", "+m,+a,+c", "ilp32"),
    "riscv64": Cpu("generic-rv64", "+m,+a,+f,+d,+c", "lp64d"),
    "i686": Cpu("pentium4"),
    "armv7": Cpu("generic", "+vfp3d16,-neon"),
    "thumbv7neon": Cpu("generic", "+vfp3,+neon"),
    "wasm32": Cpu("generic"),
}

# For each M profile, the features that a CPU needs, and the least FPU, if it can have one.
_MICROCONTROLLERS = {
    "thumbv6m": ("+v6m", ""),
    "thumbv7m": ("+v7", ""),
    "thumbv7em": ("+v7,+dsp", "+vfp4d16sp"),
    "thumbv8m.base": ("+v8m", ""),
    "thumbv8m.main": ("+v8m.main", "+fp-armv8d16sp"),
    "thumbv8.1m.main": ("+v8.1m.main", "+fp-armv8d16sp"),
}


def llvm_triple(target: Target) -> str:
    """LLVM reads the parts by their position, and llvmlite does not normalise them."""
    parts = target.triple.split("-")[1:]

    def part(*starts: str) -> str | None:
        return next((word for word in parts if word.startswith(starts)), None)

    vendor = part("alpine", "amazon", "apple", "conda", "pc", "redhat", "suse", "w64") or "unknown"
    system = part("darwin", "freebsd", "ios", "macos", "wasi") or target.system or part("none")
    environment = part("android", "eabi", "gnu", "msvc", "musl")
    if system == "android":
        system = "linux"
    elif part("mingw") or environment == "gnullvm":
        environment = "gnu"
    elif part("ios"):
        # Without a version the object would not name its platform.
        vendor, system = "apple", "ios12.0" if system == "ios" else system
        environment = "simulator" if part("sim") or target.architecture == "x86_64" else None
    first = target.instruction_set.removesuffix("neon")
    return "-".join(filter(None, [first, vendor, system or "unknown", environment]))


def host_cpus() -> list[str]:
    """The CPUs whose code this machine can run."""
    cpus, features = ["host", "generic"], llvm.get_host_cpu_features()
    for level, added in _X86_LEVELS.items() if platform.machine() in ("x86_64", "AMD64") else ():
        if not all(features.get(feature) for feature in added):
            break
        cpus.append(level)
    return cpus


def host_cpu() -> Cpu:
    name, found = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return Cpu(name, ",".join(filter(None, [found, _avoided(find_target(), name)])))


def _avoided(target: Target, name: str) -> str:
    """The features that keep LLVM from instructions that are wrong for us, or slow."""
    return _FLUSHING.get(target.architecture, "") + _SLOW_ON_ZEN * name.startswith("znver")


def cpu_of(target: Target, name: str) -> Cpu:
    """Whatever would make LLVM warn or abort is refused here."""
    baseline = _baseline(target)
    if name == "generic":
        return baseline
    is_like_host = target.architecture == find_target().architecture
    if name == "host" and is_like_host:
        return host_cpu()._replace(abi=baseline.abi)
    names = CPU_NAMES.get(target.architecture, [])
    if name in names and not _lack(target, name):
        features = _avoided(target, name) + ",-avx512f" * (name in _XEON_PHI)
        return Cpu(name, features, baseline.abi)
    if name in names:
        problem = (
            f"the cpu {name!r} does not fit {target.triple}, which needs {_lack(target, name)}"
        )
    elif homes := [home for home, theirs in CPU_NAMES.items() if name in theirs]:
        problem = f"the cpu {name!r} is for {' or '.join(homes)}, not for {target.triple}"
    else:
        problem = f"unknown cpu {name!r} for {target.triple}"
    from difflib import get_close_matches  # Only an error needs it.

    close = get_close_matches(str(name).lower(), names, len(names) or 1, 0.5)
    usual = ["generic", *["host"] * is_like_host, *_X86_LEVELS.keys() & {*names}]
    others = [other for other in close if other not in usual and not _lack(target, other)][:4]
    raise ArgumentError(
        f"{problem}\nnote: choose {', '.join(sorted(usual))}, or another of LLVM's names for it"
        + f", such as {', '.join(others)}" * bool(others)
    )


def _baseline(target: Target) -> Cpu:
    cannot, has_ports = f"cannot build for {target.triple}", ("aarch64", "i686", "x86_64")
    if target.architecture not in _BASELINES:
        known = ", ".join(name for name in _BASELINES if "thumb" not in name)
        raise ArgumentError(f"{cannot}, which is not a CPU\nnote: the architectures are {known}")
    if target.system in ("darwin", "windows") and target.architecture not in has_ports:
        raise ArgumentError(f"{cannot}\nnote: that system does not run on {target.architecture}")
    if target.is_microcontroller:
        _, fpu = _MICROCONTROLLERS[target.instruction_set]
        if target.is_arm_hard_float and not fpu:
            raise ArgumentError(f"{cannot}, whose CPUs have no FPU\nnote: end the triple in -eabi")
        return Cpu("generic", fpu * target.is_arm_hard_float)
    if target.architecture == "riscv32" and "linux" in target.triple:
        return Cpu("generic-rv32", "+m,+a,+c,+f,+d", "ilp32d")
    return _BASELINES.get(target.instruction_set) or _BASELINES[target.architecture]


def _lack(target: Target, name: str) -> str | None:
    """What the triple needs, and a CPU of its architecture does not have."""
    needs = {}
    if target.is_microcontroller:
        version, _ = _MICROCONTROLLERS[target.instruction_set]
        needs = {
            "+mclass": "the M profile",
            version: target.instruction_set.replace("thumb", "Arm"),
        }
    elif target.architecture == "armv7":
        needs = {"+aclass": "the A profile"}
    elif target.architecture == "i686":
        needs = {"+sse2": "SSE2, without which floats would have excess precision"}
    elif _baseline(target).abi.endswith("d"):
        # To ask one without F for D could abort, since D excludes other extensions.
        needs = {"+f": "an FPU", "+d": "a double-precision FPU"}
    if target.is_arm_hard_float:
        needs["+vfp2sp"] = "an FPU"
    return next((what for f, what in needs.items() if not _has(target.architecture, name, f)), None)


@cache
def features_of(name: str) -> frozenset[str]:
    """Those beyond the architecture's baseline that the passes ask about, by LLVM's names."""
    if name == "generic":
        return frozenset()
    named = _named_features(name)
    if name not in ("host", llvm.get_host_cpu_name()):
        return named
    # The host's own name may stand for the host, which can have more than the name says, or less.
    host = frozenset(feature for feature, has in llvm.get_host_cpu_features().items() if has)
    return host & named if named else host


def _named_features(name: str) -> frozenset[str]:
    if name in _X86_LEVELS:
        levels = list(_X86_LEVELS)[: list(_X86_LEVELS).index(name) + 1]
        return frozenset(feature for level in levels for feature in _X86_LEVELS[level])
    if name in CPU_NAMES["i686"]:
        found = frozenset(feature for feature in _X86_VECTORS if _has("i686", name, f"+{feature}"))
        return found - {"avx512f"} if name in _XEON_PHI else found
    if name in CPU_NAMES["armv7"]:
        asked = {"neon": "+neon", "fma": "+vfp4d16"}
        return frozenset(feature for feature, f in asked.items() if _has("armv7", name, f))
    return frozenset(["neon", "fma"] * (name in CPU_NAMES["aarch64"]))


@cache
def _has(architecture: str, name: str, features: str) -> bool:
    """llvmlite cannot list a CPU's features. But LLVM inlines a function only into one that has all
    the features of it, so this asks it to inline one that has `features` too."""
    llvm.initialize_all_targets()
    triple = f"{architecture.replace('armv7', 'thumb')}-unknown-none"  # Every Arm CPU has Thumb.
    machine = llvm.Target.from_triple(triple).create_target_machine(name, codemodel="small")
    text = f"""target triple = "{triple}"
    declare void @effect()
    define internal void @callee() "target-features"="{features}" {{ call void @effect()  ret void }}
    define void @caller() {{ call void @callee()  ret void }}"""
    with llvm.parse_assembly(text, llvm.create_context()) as module:
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
        run_passes(builder.getModulePassManager(), module, builder)
        return all(function.name != "callee" for function in module.functions)


def run_passes(passes: Any, module: Any, builder: Any) -> None:
    """llvmlite leaks 1.5 KB for each pass builder, which is nearly all that a compilation keeps."""
    passes.run(module, builder)
    NewPassManager._dispose(passes)  # llvmlite never does, and each run would leak 60 KB.
    passes.detach()


def has_flushing_neon(target: Target, cpu: str) -> bool:
    """The NEON of 32-bit Arm flushes f32 subnormals to zero, whatever the floating-point mode."""
    has_neon = "neon" in features_of(cpu) or target.instruction_set == "thumbv7neon"
    return has_neon and target.architecture == "armv7"


def computes_in_neon(assembly: str) -> bool:
    return bool(_NEON_ARITHMETIC.search(assembly))
