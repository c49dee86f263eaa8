"""Compiling the support code of `native/` for this process.

Each kernel has its own copy of the small functions, which LLVM inlines. The rest is compiled once.
"""

from collections.abc import Collection
from functools import cache, partial
from importlib import import_module

from rt_types.abi.targets import Target
from rt_types.compiler import cache as disk
from rt_types.compiler.artifact import Artifact, ObjectCode
from rt_types.compiler.llvm import codegen, elementary
from rt_types.native import catalog, symbols
from rt_types.native.dsl import Config, symbol_of, translate
from rt_types.native.ir_text import ModuleText

_PRECOMPILED = (
    "rt.adopt", "rt.alloc", "rt.copy_words", "rt.fail", "rt.free", "rt.free_all",
    "rt.release_buffer", symbols.RUN_LOOPS,
)  # fmt: skip
"""Inlining these would gain nothing, so a kernel links their object code."""
_IMPORTED = (*_PRECOMPILED, *symbols.TASKS, *symbols.COPIES, *symbols.CONTRACTIONS)


def ir_for(artifact: Artifact, caller: ModuleText) -> ModuleText:
    """The support code to link into a part of `artifact`."""
    return catalog.support_ir(caller.declarations, _config_of(artifact), _IMPORTED)


def late_ir(artifact: Artifact) -> codegen.LateIR:
    config = Config(artifact.target, codegen.features_of(artifact.options.cpu))
    return partial(elementary.definitions, config)


def precompiled_images(artifact: Artifact, image: bytes) -> list[bytes]:
    """What a unit's object file has to be linked with."""
    is_needed = any(name.encode() in image for name in _PRECOMPILED)
    return [_precompiled(_config_of(artifact))] if is_needed else []


def compile_module(
    name: str, target: Target, cpu: str, is_shared: bool, imports: Collection[str]
) -> ObjectCode:
    """The `EXPORTS` of a module of `native/`, or else the support function of that name."""
    function = catalog.find(name)
    roots = [function] if function else import_module(f"rt_types.native.{name}").EXPORTS
    text = translate(roots, Config(target, codegen.features_of(cpu), is_shared=is_shared), imports)
    exports = tuple(map(symbol_of, roots))
    return ObjectCode((_object_file(str(text), exports, cpu),), exports)


def _config_of(artifact: Artifact) -> Config:
    uses_callbacks = any(plan.uses_callbacks for plan in artifact.plans.values())
    return Config(artifact.target, is_shared=uses_callbacks or symbols.is_shared(artifact.support))


@cache
def _precompiled(config: Config) -> bytes:
    def make() -> bytes:
        return _object_file(str(catalog.support_ir(_PRECOMPILED, config)), _PRECOMPILED, "generic")

    return disk.fetch(disk.key_of("precompiled", config), make)


def _object_file(text: str, exports: Collection[str], cpu: str) -> bytes:
    """Support code has its own vector code where that pays."""
    return codegen.object_file(text, exports=exports, cpu=cpu, vectorize=False)
