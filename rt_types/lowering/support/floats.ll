; Conversions between f64 and any narrower binary float, given its mantissa bits and its bias.
; A code is the exponent and mantissa fields, without the sign. Callers see to NaN and overflow.

define linkonce_odr double @rt.power_of_two(i64 %exponent) alwaysinline {
  %field = add i64 %exponent, 1023
  %bits = shl i64 %field, 52
  %power = bitcast i64 %bits to double
  ret double %power
}

define linkonce_odr double @rt.decode_float(i64 %code, i64 %mantissa_bits, i64 %bias) alwaysinline {
  %field = lshr i64 %code, %mantissa_bits
  %binade = call i64 @llvm.umax.i64(i64 %field, i64 1) ; Subnormals share the first binade's scale.
  %binades_below = sub i64 %binade, 1
  %codes_below = shl i64 %binades_below, %mantissa_bits
  %steps = sub i64 %code, %codes_below
  %unbiased = sub i64 %binade, %bias
  %exponent = sub i64 %unbiased, %mantissa_bits
  %step = call double @rt.power_of_two(i64 %exponent)
  %count = sitofp i64 %steps to double
  %magnitude = fmul double %count, %step
  ret double %magnitude
}

; The code of a magnitude below 2^200. %rounding is 0 for the nearest with ties to even, 1 for
; toward zero, 2 for away from zero, and 3 for the nearest with ties away from zero.
define linkonce_odr i64 @rt.encode_float(double %magnitude, i64 %mantissa_bits, i64 %bias,
    i64 %rounding) alwaysinline {
  %bits = bitcast double %magnitude to i64
  %wide_field = lshr i64 %bits, 52
  %unbiased = sub i64 %wide_field, 1023
  %field = add i64 %unbiased, %bias
  %binade = call i64 @llvm.smax.i64(i64 %field, i64 1)
  %lowered = sub i64 %bias, %binade
  %exponent = add i64 %lowered, %mantissa_bits
  %steps_per_unit = call double @rt.power_of_two(i64 %exponent)
  %exact = fmul double %magnitude, %steps_per_unit
  %steps = fptosi double %exact to i64
  %whole = sitofp i64 %steps to double
  %rest = fsub double %exact, %whole

  %is_inexact = fcmp ogt double %rest, 0.0
  %is_half_or_more = fcmp oge double %rest, 0.5
  %is_over_half = fcmp ogt double %rest, 0.5
  %is_odd = trunc i64 %steps to i1
  %to_even = select i1 %is_odd, i1 %is_half_or_more, i1 %is_over_half
  %first = insertelement <4 x i1> zeroinitializer, i1 %to_even, i64 0
  %second = insertelement <4 x i1> %first, i1 %is_inexact, i64 2
  %choices = insertelement <4 x i1> %second, i1 %is_half_or_more, i64 3
  %rounds_up = extractelement <4 x i1> %choices, i64 %rounding

  %binades_below = sub i64 %binade, 1
  %codes_below = shl i64 %binades_below, %mantissa_bits
  %code_below = add i64 %codes_below, %steps
  %carry = zext i1 %rounds_up to i64
  %code = add i64 %code_below, %carry
  ret i64 %code
}
