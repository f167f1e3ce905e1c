//! Every operation whose result Rust defines to the bit.

pub const TYPES: [&str; 16] = [
    "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i128", "u128", "isize", "usize", "f32",
    "f64", "f16", "bf16",
];

pub fn is_float(ty: &str) -> bool {
    ty.contains('f')
}

pub fn is_half(ty: &str) -> bool {
    ty.ends_with("f16")
}

#[derive(Clone)]
pub struct Template {
    pub kernel: String,
    pub plain: String,
    pub result: String,
}

/// Each line is the result's type, the kernel's spelling and, if it differs, plain Rust's. `T` is
/// the type, and `U` and `S` are its unsigned and signed forms. `DIVISOR` cannot fault.
const ALL: &str = "
    bool: «» < «»
    bool: «» <= «» && «» != «»
    bool: «» == «» || «» > «»
    bool: !(«» >= «»)
    T: if «i32» > «i32» { «» } else { «» }";

const INTEGERS: &str = "
    T: «» + «» => «».wrapping_add(«»)
    T: «» - «» => «».wrapping_sub(«»)
    T: «» * «» => «».wrapping_mul(«»)
    T: «» / DIVISOR
    T: «» % DIVISOR
    T: «» & «» ^ «»
    T: «» | !«»
    T: «» << «i8» => «».wrapping_shl(«i8» as u32)
    T: «» >> «u64» => «».wrapping_shr(«u64» as u32)
    T: «».div_euclid(DIVISOR)
    T: «».rem_euclid(DIVISOR)
    T: «».wrapping_div(«» | 1)
    T: «».wrapping_rem(«» | 1)
    T: «».min(«»)
    T: «».max(«»)
    T: «».clamp(T::MIN / 3, 100)
    T: «».pow(«u32» % 70) => «».wrapping_pow(«u32» % 70)
    T: «».wrapping_neg()
    T: «».saturating_add(«»)
    T: «».saturating_sub(«»)
    T: «».saturating_mul(«»)
    T: «».checked_add(«»).unwrap_or(7)
    T: «».checked_sub(«»).unwrap_or(7)
    T: «».checked_mul(«»).unwrap_or(7)
    T: «».checked_div(«»).unwrap_or(7)
    T: «».checked_rem(«»).unwrap_or(7)
    T: «».overflowing_mul(«»).0
    T: «».midpoint(«»)
    T: «».rotate_left(«u32»)
    T: «».rotate_right(«u32»)
    T: «».reverse_bits()
    T: «».swap_bytes()
    T: T::from_be_bytes(«».to_le_bytes())
    T: «».max(0).isqrt()
    i8: i8::try_from(«»).unwrap_or(7)
    u32: u32::try_from(«»).ok().unwrap_or(7)
    u64: «».try_into().unwrap_or(7u64)
    bool: i64::try_from(«»).is_ok()
    U: «».abs_diff(«»)
    u32: «».count_ones() * 256 + «».count_zeros()
    u32: «».leading_zeros() * 256 + «».trailing_zeros()
    u32: «».leading_ones() * 256 + «».trailing_ones()
    u32: «».max(1).ilog2() * 256 + «».max(1).ilog10()";

const SIGNED: &str = "
    T: -«» => «».wrapping_neg()
    T: «».abs() => «».wrapping_abs()
    T: «».signum()
    U: «».unsigned_abs()
    U: «».cast_unsigned()
    bool: «».is_negative() ^ «».is_positive()";

const UNSIGNED: &str = "
    T: «».div_ceil(DIVISOR)
    T: («» / 2).next_multiple_of(«» / 4 + 1)
    T: «».next_power_of_two() => «».checked_next_power_of_two().unwrap_or(0)
    T: «».wrapping_add_signed(«S»)
    T: «».saturating_add_signed(«S»)
    T: «».checked_add_signed(«S»).unwrap_or(7)
    S: «».cast_signed()
    bool: «».is_power_of_two()
    bool: «».is_multiple_of(«»)";

/// The sign of a NaN and of the minimum of two zeros is open, so it is kept out of the results.
const FLOATS: &str = "
    T: «» + «»
    T: «» - «»
    T: «» * «»
    T: «» / «»
    T: «» % «»
    T: -«»
    T: «».abs()
    T: «».signum()
    T: «».mul_add(«», «»)
    T: «».min(«») + 0.0 as T => «».min(«») + 0.0
    T: «».max(«») + 0.0 as T => «».max(«») + 0.0
    T: «».clamp(-1.5 as T, 100.0 as T) => «».clamp(-1.5, 100.0)
    T: «».div_euclid(«»)
    T: «».rem_euclid(«»)
    T: «».sqrt()
    T: «».recip()
    T: «».floor()
    T: «».ceil()
    T: «».round()
    T: «».round_ties_even()
    T: «».trunc()
    T: «».fract()
    T: «».to_degrees()
    T: «».to_radians()
    T: «».copysign(match «» { v if v.is_nan() => v.abs().max(1.0 as T), v => v }) => «».copysign(match «» { v if v.is_nan() => 1.0, v => v })
    bool: match «» { v => v.is_nan() || v.is_sign_negative() }
    bool: «».is_finite()
    bool: «».is_infinite()";

pub fn templates(ty: &str) -> Vec<Template> {
    let own = match ty.as_bytes()[0] {
        b'i' => [INTEGERS, SIGNED],
        b'u' => [INTEGERS, UNSIGNED],
        _ => [FLOATS, ""],
    };
    let fill = |text: &str| {
        let divisor = "(match «» { d if d == 0 || d == !0 => 3, d => d })";
        let text = text.replace("DIVISOR", divisor).replace('T', ty);
        text.replace('U', &format!("u{}", &ty[1..])).replace('S', &format!("i{}", &ty[1..]))
    };
    let lines = [ALL, own[0], own[1]].into_iter().flat_map(str::lines);
    let templates =
        lines.filter_map(|line| line.trim().split_once(": ")).map(|(result, spellings)| {
            let (kernel, plain) = split_spellings(spellings);
            Template { kernel: fill(kernel), plain: fill(plain), result: fill(result) }
        });
    templates.collect()
}

fn split_spellings(spellings: &str) -> (&str, &str) {
    spellings
        .find(" => «")
        .map_or((spellings, spellings), |at| (&spellings[..at], &spellings[at + 4..]))
}
