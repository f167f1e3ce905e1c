//! Generates the seeded expressions that `tests/kernels/differential.rs` includes.
//!
//! For each number type there is a kernel, and a plain function for rustc, with one expression for
//! every operation of that type. `GPU_PIPELINE_EXPRESSION_SEED` picks other operands.

mod operations;

use std::fmt::Write;
use std::path::PathBuf;

use fastrand::Rng;
use operations::{TYPES, is_float, is_half, templates};

const SEED: &str = "GPU_PIPELINE_EXPRESSION_SEED";

/// One expression in the kernel's spelling, and in one that means the same in any profile.
struct Expression {
    kernel: String,
    plain: String,
    ty: String,
}

impl Expression {
    fn both(text: String, ty: &str) -> Self {
        Self { plain: text.clone(), kernel: text, ty: ty.into() }
    }

    /// Plain Rust has no `as` and few methods for the half types.
    fn widened(&self) -> String {
        if is_half(&self.ty) { format!("{}.to_f32()", self.plain) } else { self.plain.clone() }
    }

    fn narrowed(kernel: String, plain: &str, ty: &str) -> Self {
        let plain =
            if is_half(ty) { format!("{ty}::from_f32({plain})") } else { format!("({plain})") };
        Self { kernel, plain, ty: ty.into() }
    }

    fn cast(&self, ty: &str) -> Self {
        let wide = if is_half(ty) { "f32" } else { ty };
        Self::narrowed(
            format!("({} as {ty})", self.kernel),
            &format!("{} as {wide}", self.widened()),
            ty,
        )
    }

    /// As a `u128` that differs for any two values but NaNs.
    fn bits(&self) -> [String; 2] {
        [&self.kernel, &self.plain].map(|text| match is_float(&self.ty) {
            true => {
                format!("match {text} {{ v if v.is_nan() => 1 << 99, v => v.to_bits() as u128 }}")
            }
            false => format!("{text} as u128"),
        })
    }
}

struct Generator(Rng);

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    /// `a`, `b` and `c` have the kernel's own type, `wide` is a `u128` and `real` an `f64`.
    fn operand(&mut self, ty: &str, own: &str, position: usize, depth: u32) -> Expression {
        match self.0.u8(..8) {
            0 | 1 if depth > 0 => {
                let same_type: Vec<_> =
                    templates(ty).into_iter().filter(|t| t.result == ty).collect();
                let template = self.pick(&same_type);
                self.apply(&template, ty, own, depth - 1)
            }
            _ if ty == own => Expression::both(["a", "b", "c"][position % 3].into(), ty),
            0..4 => Expression::both("wide".into(), "u128").cast(ty),
            4 => Expression::both("real".into(), "f64").cast(ty),
            _ => Expression::both("b".into(), own).cast(ty),
        }
    }

    /// Replaces each `«type»` of a template with an operand, where `«»` is the operation's type.
    fn apply(
        &mut self,
        template: &operations::Template,
        ty: &str,
        own: &str,
        depth: u32,
    ) -> Expression {
        let (mut kernel, mut plain) = (template.kernel.clone(), template.plain.clone());
        for position in 0.. {
            let Some((_, rest)) = kernel.split_once('«') else { break };
            let wanted = rest.split_once('»').expect("templates close their holes").0.to_owned();
            let operand =
                self.operand(if wanted.is_empty() { ty } else { &wanted }, own, position, depth);
            kernel = kernel.replacen(&format!("«{wanted}»"), &operand.kernel, 1);
            plain = plain.replacen(&format!("«{wanted}»"), &operand.widened(), 1);
        }
        Expression::narrowed(format!("({kernel})"), &plain, &template.result)
    }

    fn module(&mut self, ty: &str) -> String {
        let mut all: Vec<Expression> =
            templates(ty).iter().map(|t| self.apply(t, ty, ty, 2)).collect();
        all.extend(TYPES.map(|target| Expression::both("a".into(), ty).cast(target)));
        let inputs = (0..3).map(|n| match is_float(ty) {
            true => Expression::both(format!("f64::from_bits(inputs[{}] as u64)", n + 3), "f64")
                .cast(ty),
            false => Expression::both(format!("inputs[{n}]"), "u128").cast(ty),
        });
        let (mut kernel, mut plain) = (String::new(), String::new());
        for (name, input) in ["a", "b", "c"].into_iter().zip(inputs) {
            _ = writeln!(kernel, "let {name} = {};", input.kernel);
            _ = writeln!(plain, "let {name} = {};", input.plain);
        }
        for (n, [in_kernel, in_plain]) in all.iter().map(Expression::bits).enumerate() {
            _ = writeln!(kernel, "results[{n}] = {in_kernel};");
            _ = writeln!(plain, "results[{n}] = {in_plain};");
        }
        let texts: Vec<&String> = all.iter().map(|expression| &expression.kernel).collect();
        format!(
            "differential! {{ of_{ty}, {}, {texts:?}, |inputs, wide, real, results| {{\n{kernel}}} {{\n{plain}}} }}\n",
            all.len()
        )
    }
}

fn main() {
    println!("cargo::rerun-if-env-changed={SEED}");
    println!("cargo::rerun-if-changed=build");
    let seed = std::env::var(SEED).map_or(1, |seed| seed.parse().expect("the seed is a number"));
    let mut generator = Generator(Rng::with_seed(seed));
    // `usize` and `isize` are the 64-bit types on a GPU, so they are only cast to.
    let own_types = TYPES.iter().filter(|ty| !ty.ends_with("size"));
    let text: String = own_types.map(|ty| generator.module(ty)).collect();
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    std::fs::write(folder.join("expressions.rs"), text).expect("the output folder is writable");
}
