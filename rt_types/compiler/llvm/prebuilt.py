"""The support code of a kernel: just what it reaches, and the heap's compiled once in a process."""

import re
from collections.abc import Iterable
from functools import cache, cached_property, partial

from rt_types.abi.targets import Target
from rt_types.compiler import cache as disk
from rt_types.compiler.llvm import codegen
from rt_types.lowering.support import support_ir

# LLVM never inlines these, so a kernel loses nothing by only declaring them.
_HEAP = ("rt.adopt", "rt.alloc", "rt.free", "rt.free_all", "rt.release_buffer")

_ITEM = re.compile(r"^(?:define .*?^}|(?:declare |@)[^\n]*)", re.MULTILINE | re.DOTALL)
_HEAD = re.compile(r"define linkonce_odr (.*?\))", re.DOTALL)
_COMMENT = re.compile(r"^;.*\n", re.MULTILINE)
_NAME = re.compile(r"@([\w.]+)")


class Support:
    def __init__(self, whole: str) -> None:
        self._whole = whole
        self._types = _COMMENT.sub("", _ITEM.sub("", whole))
        self._items = {_NAME.findall(item)[0]: item for item in _ITEM.findall(whole)}
        for name in _HEAP:
            self._items[name] = f"declare {_HEAD.findall(self._items[name])[0]} nounwind"

    def text_for(self, called: Iterable[str]) -> str:
        """The IR to link into a kernel that declares these functions."""
        reached, pending = dict[str, str](), list(called)
        while pending:
            if (name := pending.pop()) in self._items and name not in reached:
                reached[name] = self._items[name]
                pending += _NAME.findall(reached[name])
        return "\n".join([self._types, *reached.values()])

    def object_files_for(self, image: bytes) -> list[bytes]:
        """What a kernel's object file has to be linked with."""
        return [self._heap] if any(name.encode() in image for name in _HEAP) else []

    @cached_property
    def _heap(self) -> bytes:
        make = partial(
            codegen.object_file, self._whole, exports=_HEAP, cpu="generic", vectorize=False
        )
        return disk.fetch(disk.key_of(self._whole), make)


@cache
def support_for(target: Target, shared: bool) -> Support:
    return Support(support_ir(target, shared=shared))
