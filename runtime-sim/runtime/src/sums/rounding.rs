//! Doubles as integers, and back. None of this depends on the floating-point environment.
//!
//! A position is the power of two by which an integer is scaled, counted from the least subnormal.

pub const NAN: f64 = f64::from_bits(0x7ff8 << 48);
pub const SIGN: u64 = 1 << 63;
pub const FRACTION: u64 = (1 << 52) - 1;

/// A finite double as an integer and its position.
#[inline(always)]
pub fn split(term: f64) -> Option<(i64, u32)> {
    let bits = term.to_bits();
    let exponent = (bits >> 52) as u32 & 0x7ff;
    let magnitude = (bits & FRACTION | u64::from(exponent != 0) << 52) as i64;
    (exponent != 0x7ff)
        .then_some((if bits & SIGN == 0 { magnitude } else { -magnitude }, exponent.max(1) - 1))
}

/// The nearest double, or float if `narrow`, to a magnitude that is not zero. A caller that drops low bits
/// keeps more than 54 and sets the last.
pub fn nearest(negative: bool, magnitude: u128, position: i32, narrow: bool) -> f64 {
    // The precision, the position of the least subnormal, and the exponent field of infinity.
    let (precision, least, infinite) = if narrow { (24, 925, 0xff) } else { (53, 0, 0x7ff) };
    let length = 128 - magnitude.leading_zeros() as i32;
    let grid = (position + length - precision).max(least);
    let dropped = grid - position;
    let significand = if dropped <= 0 {
        (magnitude as u64) << -dropped
    } else if dropped > length {
        0
    } else {
        let halves = (magnitude >> (dropped - 1)) as u64;
        let above_half = (magnitude.trailing_zeros() as i32) < dropped - 1;
        (halves >> 1) + (halves & (u64::from(above_half) | halves >> 1) & 1)
    };
    // The leading bit of a normal significand adds the one that its exponent field lacks.
    let exponent = (grid - least).min(infinite) as u64;
    let bits = ((exponent << (precision - 1)) + significand).min((infinite as u64) << (precision - 1));
    let value = if narrow { f64::from(f32::from_bits(bits as u32)) } else { f64::from_bits(bits) };
    if negative { -value } else { value }
}

/// A one with which nothing can be worked out in advance.
#[inline(always)]
pub fn hidden_one() -> f64 {
    static ONE: f64 = 1.0;
    // SAFETY: a plain static.
    unsafe { (&raw const ONE).read_volatile() }
}

/// Whether additions round to nearest, which a program may change at any time.
#[inline(always)]
pub fn rounds_to_nearest() -> bool {
    let one = hidden_one();
    one + 0.75 * f64::EPSILON != one + 0.25 * f64::EPSILON
}
