; The conversions that LLVM calls where the CPU has no instruction. A C compiler links them from
; its own runtime library, which a JIT lacks. Optimising this could turn one into a call of itself.

declare double @llvm.fabs.f64(double)

define internal i16 @rt.to_16_bits(double %x, i64 %mantissa_bits, i64 %bias, i64 %infinity) {
  %magnitude = call double @llvm.fabs.f64(double %x)
  %is_moderate = fcmp olt double %magnitude, 1.0e50
  %bounded = select i1 %is_moderate, double %magnitude, double 1.0e50
  %rounded = call i64 @rt.encode_float(double %bounded, i64 %mantissa_bits, i64 %bias, i64 0)
  %number = call i64 @llvm.umin.i64(i64 %rounded, i64 %infinity)
  %top_bit = sub i64 %mantissa_bits, 1
  %quiet = shl i64 1, %top_bit
  %nan = or i64 %infinity, %quiet
  %is_nan = fcmp uno double %x, %x
  %code = select i1 %is_nan, i64 %nan, i64 %number
  %bits = bitcast double %x to i64
  %top = lshr i64 %bits, 48
  %sign = and i64 %top, 32768
  %signed = or i64 %code, %sign
  %result = trunc i64 %signed to i16
  ret i16 %result
}

define weak half @__truncdfhf2(double %x) {
  %bits = call i16 @rt.to_16_bits(double %x, i64 10, i64 15, i64 u0x7C00)
  %result = bitcast i16 %bits to half
  ret half %result
}

define weak half @__truncsfhf2(float %x) {
  %wide = fpext float %x to double
  %result = call half @__truncdfhf2(double %wide)
  ret half %result
}

define weak bfloat @__truncdfbf2(double %x) {
  %bits = call i16 @rt.to_16_bits(double %x, i64 7, i64 127, i64 u0x7F80)
  %result = bitcast i16 %bits to bfloat
  ret bfloat %result
}

; A bfloat is the upper half of a float. Adding just under half of its last place rounds it.
define weak bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %upper = lshr i32 %bits, 16
  %odd = and i32 %upper, 1
  %nudge = add i32 %odd, u0x7FFF
  %nudged = add i32 %bits, %nudge
  %rounded = lshr i32 %nudged, 16
  %nan = or i32 %upper, 64
  %is_nan = fcmp uno float %x, %x
  %code = select i1 %is_nan, i32 %nan, i32 %rounded
  %narrow = trunc i32 %code to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

; Moved into a float's fields, the bits of a half are too small by the difference of the biases.
define weak float @__extendhfsf2(half %x) {
  %narrow = bitcast half %x to i16
  %bits = sext i16 %narrow to i32
  %code = and i32 %bits, u0x7FFF
  %moved = shl i32 %code, 13
  %tiny = bitcast i32 %moved to float
  %scaled = fmul float %tiny, 0x46F0000000000000 ; 2^112
  %finite = bitcast float %scaled to i32
  %special = or i32 %moved, u0x7F800000
  %is_special = icmp uge i32 %code, u0x7C00
  %magnitude = select i1 %is_special, i32 %special, i32 %finite
  %sign = and i32 %bits, u0x80000000
  %signed = or i32 %magnitude, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define weak double @__extendhfdf2(half %x) {
  %single = call float @__extendhfsf2(half %x)
  %result = fpext float %single to double
  ret double %result
}
