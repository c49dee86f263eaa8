"""What the support code needs of standard C. `system/` has the rest."""

from typing import NoReturn

from rt_types.native.dsl import (
    NULL,
    Ptr,
    VoidPtr,
    attributes,
    config,
    extern,
    i32,
    isize,
    symbol,
    u8,
    u64,
    usize,
)


@extern
@attributes("noalias")
def malloc(size_bytes: usize) -> VoidPtr: ...
@extern
@attributes("noalias")
def calloc(count: usize, size_bytes: usize) -> VoidPtr: ...
@extern
def realloc(memory: VoidPtr, size_bytes: usize) -> VoidPtr: ...
@extern
def free(memory: VoidPtr) -> None: ...
@extern
def abort() -> NoReturn: ...
@extern
def getenv(name: str) -> str: ...
@extern
def atoi(text: str) -> i32: ...
@extern
def printf(format: str, *values: object) -> i32: ...
@extern
def snprintf(buffer: Ptr[u8], capacity: usize, format: str, *values: object) -> i32: ...
@extern
def fopen(path: Ptr[u8], mode: str) -> VoidPtr: ...
@extern
def fscanf(stream: VoidPtr, format: str, *places: object) -> i32: ...
@extern
def fflush(stream: VoidPtr) -> i32: ...
@extern
def fclose(stream: VoidPtr) -> i32: ...
@extern
def write(file: i32, data: VoidPtr, size_bytes: usize) -> isize: ...


@symbol("rt.malloc")
def allocate(size_bytes: int) -> VoidPtr:
    """`malloc`, for an unsigned size that may be zero or exceed the address space."""
    if u64(size_bytes) >= 1 << 8 * config.target.pointer_bytes - 1:
        return NULL
    return malloc(usize(max(size_bytes, 1)))
