; Printing to standard output, through libc so that it keeps its order with other C code.

declare i32 @printf(ptr, ...)
declare i32 @fflush(ptr)

@rt.format.float = linkonce_odr constant [3 x i8] c"%g\00"
@rt.format.signed = linkonce_odr constant [5 x i8] c"%lld\00"
@rt.format.unsigned = linkonce_odr constant [5 x i8] c"%llu\00"
@rt.format.text = linkonce_odr constant [5 x i8] c"%.8s\00"

define linkonce_odr void @rt.print_float(double %number) {
  call i32 (ptr, ...) @printf(ptr @rt.format.float, double %number)
  ret void
}

define linkonce_odr void @rt.print_signed(i64 %number) {
  call i32 (ptr, ...) @printf(ptr @rt.format.signed, i64 %number)
  ret void
}

define linkonce_odr void @rt.print_unsigned(i64 %number) {
  call i32 (ptr, ...) @printf(ptr @rt.format.unsigned, i64 %number)
  ret void
}

; Up to eight bytes of text, the first in the lowest bits.
define linkonce_odr void @rt.print_text(i64 %bytes) noinline {
  %text = alloca i64
  store i64 %bytes, ptr %text
  call i32 (ptr, ...) @printf(ptr @rt.format.text, ptr %text)
  ret void
}

; All streams, since each libc has its own name for standard output.
define linkonce_odr void @rt.flush() {
  call i32 @fflush(ptr null)
  ret void
}
