"""A module's machine code, in units that are compiled when a function of theirs is first called.

A unit holds an entry point and all that it reaches. The globals lie in a unit of their own, which
is loaded at once, so all functions share them.
"""

import copy
import ctypes
import os
import re
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence

from rt_types.compiler.entry.function import IS_VARIABLE, emit_entry
from rt_types.compiler.llvm import codegen
from rt_types.compiler.llvm.prebuilt import Support
from rt_types.compiler.plan import CallPlan
from rt_types.lowering.emit.globals import INITIALIZER
from rt_types.lowering.emit.text import ModuleText, symbol
from rt_types.lowering.ir import symbols
from rt_types.runtime.jit import code as jit

_SYMBOL = re.compile(r'@"[^"]*"')

_compiling = threading.RLock()


def _before_fork() -> None:
    """A child may have to compile, so it must not inherit a thread's half-done work in LLVM."""
    _compiling.acquire()
    codegen.LOCK.__enter__()


def _after_fork() -> None:
    codegen.LOCK.__exit__(None, None, None)
    _compiling.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def _plain(name: str) -> str:
    """A name that llvmlite and the linker both leave as it is."""
    is_plain = re.fullmatch(r"[\w.]+", name, re.ASCII)
    return name if is_plain else f"{symbols.SUPPORT}named.{symbol(name).encode().hex()}"


class Units:
    """All the code of one `rt.compile`. It is freed with the last reference to this."""

    def __init__(
        self,
        text: ModuleText,
        support: Support,
        imports: Mapping[str, int],
        cpu: str,
        groups: Sequence[Sequence[CallPlan]],
    ) -> None:
        """The functions of a group are compiled together. A lone group is compiled now."""
        self.needs: list[object] = []
        """What the code calls, and so has to outlive it."""
        self._text = text
        self._support = support
        self._imports = dict(imports)
        self._cpu = cpu
        self._groups = {plan.name: group for group in groups for plan in group}
        self._names = {symbol(name): name for name in text.definitions}
        self._plain = {symbol(name): symbol(_plain(name)) for name in text.definitions}
        self._entries: dict[str, int] = {}
        self._loaded: list[jit.Code] = []
        common = [name for name in (INITIALIZER, IS_VARIABLE) if name in text.definitions]
        if len(groups) == 1:
            self.addresses = self._load(text, groups[0], common).addresses
            self._text, self._names, self._plain = ModuleText(), {}, {}
        else:
            codegen.check(cpu, str(text), support.text_for(text.declarations))
            self.addresses = self._share_globals(common)
        if INITIALIZER in common:
            ctypes.CFUNCTYPE(None)(self.addresses[INITIALIZER])()

    def has(self, name: str) -> bool:
        """Whether a function is compiled yet."""
        return name in self._entries

    def entry(self, name: str) -> int:
        """The address of a function's entry point."""
        if name not in self._entries:
            with _compiling:
                if name not in self._entries:
                    group = self._groups[name]
                    self._load(self._reached_from(plan.symbol for plan in group), group)
        return self._entries[name]

    def _load(
        self, text: ModuleText, plans: Sequence[CallPlan], exports: Collection[str] = ()
    ) -> jit.Code:
        entries = {plan.name: f"py.entry.{i}" for i, plan in enumerate(plans)}
        exports, glue = [*entries.values(), *map(_plain, exports)], ModuleText()
        for plan in plans:
            emit_entry(glue, plan, entries[plan.name])
        self._connect(glue, text)
        ir, glue_ir = (
            _SYMBOL.sub(lambda m: self._plain.get(m[0], m[0]), str(t)) for t in (text, glue)
        )
        needs = jit.Glue(glue_ir, list(map(_plain, glue.declarations)))
        support = self._support.text_for(text.declarations)
        image = jit.object_file(ir, support, exports=exports, cpu=self._cpu, glue=needs)
        code = jit.link([image, *self._support.object_files_for(image)], exports, self._imports)
        self._loaded.append(code)
        self._entries |= {name: code.addresses[entry] for name, entry in entries.items()}
        return code

    def _connect(self, glue: ModuleText, text: ModuleText) -> None:
        """Declare the globals that `glue` names, and have `text` bring in its support code."""
        for found in filter(self._names.__contains__, _SYMBOL.findall(str(glue))):
            glue.declarations.setdefault(self._names[found], f"{found} = external global i8")
        text.declarations = glue.declarations | text.declarations

    def _reached_from(self, roots: Iterable[str]) -> ModuleText:
        """The text, with only those definitions that `roots` need."""
        whole, part, pending = self._text, copy.copy(self._text), list(roots)
        part.declarations, part.definitions = dict(whole.declarations), {}
        while pending:
            if (name := pending.pop()) not in part.definitions:
                part.definitions[name] = definition = whole.definitions[name]
                pending += filter(None, map(self._names.get, _SYMBOL.findall(definition)))
        return part

    def _share_globals(self, common: Sequence[str]) -> dict[str, int]:
        """Load the globals, and leave only references to them in the text."""
        shared = self._text.references
        if not (shared or common):
            return {}
        code = self._load(self._reached_from([*shared, *common]), [], [*shared, *common])
        self._text.definitions |= shared
        self._imports |= code.addresses
        return code.addresses
