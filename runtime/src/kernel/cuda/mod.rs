//! Prints a kernel's IR as CUDA C++, over the small library in this folder's headers.

mod brevity;
mod format;
mod gather;
mod hoist;
mod instruction;
mod statement;
mod types;

use std::fmt::Write;

use gpu_pipeline_ir::{self as ir, Op, Type};

use super::fault::Site;
use super::program::{Control, Image, Program};
use hoist::Settlements;
use statement::Printer;
use types::{Declarations, identifier};

const LIBRARY: [&str; 7] = [
    include_str!("ptx.cuh"),
    include_str!("fault.cuh"),
    include_str!("base.cuh"),
    include_str!("number.cuh"),
    include_str!("integer.cuh"),
    include_str!("thread.cuh"),
    include_str!("launch.cuh"),
];
const COOPERATION: &str = include_str!("together.cuh");
const GATHERING: &str = include_str!("gather.cuh");

/// The device code of a valid kernel, whose [`ir::Site`]s stand for `sites`.
pub(super) fn program(name: &'static str, kernel: &ir::Kernel, sites: &[&'static Site]) -> Program {
    let mut kernel = kernel.clone();
    kernel.gather_checks();
    let mut declarations = Declarations::default();
    let signature = Signature::new(&kernel, &mut declarations);
    let settlements = Settlements::new(&kernel);
    let counter = gather::counter(&kernel);
    let body = Printer::print(&kernel, &settlements, counter, &mut declarations);

    let entry = format!("{}_kernel", identifier(name));
    let is_collective = kernel.any(&kernel.body, &|it| matches!(it.op, Op::Barrier | Op::Warp(_)));
    let shares_memory =
        kernel.any(&kernel.body, &|it| matches!(it.op, Op::Shared(_) | Op::DynamicShared));
    let is_cooperative = is_collective
        || shares_memory
        || kernel.any(&kernel.body, &|it| matches!(it.op, Op::Atomic(_) | Op::Fence));
    let [x, y, z] = kernel.block.unwrap_or_default();
    let text = format!(
        "#define WIDE_INTEGERS {wide}\n\
         namespace rs {{\n\
         constexpr unsigned BLOCK_X = {x}, BLOCK_Y = {y}, BLOCK_Z = {z};\n\
         constexpr bool COLLECTIVE = {is_collective}, SHARES_MEMORY = {shares_memory};\n\
         constexpr bool SETTLES = {settles};\n\n\
         {library}\n{cooperation}{gathering}\n// The kernel.\n\n{declarations}\
         FN void run_thread(const Context& cx{inner}) {{\n{body}}}\n\n\
         extern \"C\" __global__ void {bounds}{entry}({outer}Control control) {{\n    {opening}\
             launch(control, [&](const Context& cx) {{ run_thread(cx{arguments}); }});\n\
         }}\n}}\n",
        wide = u8::from(declarations.has_wide_integers),
        settles = !settlements.is_empty(),
        library = LIBRARY.join("\n"),
        cooperation = if is_cooperative { COOPERATION } else { "" },
        gathering = if counter.is_some() { GATHERING } else { "" },
        opening = if counter.is_some() { "open_gathering();\n    " } else { "" },
        declarations = declarations.text,
        bounds =
            kernel.block.map_or(String::new(), |_| format!("__launch_bounds__({}) ", x * y * z)),
        inner = signature.inner,
        outer = signature.outer,
        arguments = signature.arguments,
    );
    // Rust never fuses a product and a sum unless asked to.
    let mut options = vec!["--std=c++17".to_owned(), "--fmad=false".to_owned()];
    options.extend(declarations.has_wide_integers.then(|| "--device-int128".to_owned()));
    let parameters = signature.sizes.into_iter().chain([size_of::<Control>()]).collect();
    let image = Image::Source { text, headers: &[], options };
    let (first_loads, sites) = (settlements.first_loads(), sites.to_vec());
    let is_brief = brevity::is_brief(&kernel);
    Program { image, entry, parameters, name, is_generated: true, is_brief, first_loads, sites }
}

/// How a launch's words reach the function that a thread runs.
#[derive(Default)]
struct Signature {
    /// The entry point's parameters, each followed by a comma, and their sizes.
    outer: String,
    sizes: Vec<usize>,
    /// The thread's parameters and their arguments, each after a comma.
    inner: String,
    arguments: String,
}

impl Signature {
    fn new(kernel: &ir::Kernel, declarations: &mut Declarations) -> Self {
        let mut signature = Self::default();
        let Self { outer, sizes, inner, arguments } = &mut signature;
        for (n, parameter) in kernel.parameters.iter().enumerate() {
            let (ty, name) = (declarations.ty(&parameter.ty), parameter_name(kernel, n));
            _ = write!(inner, ", {ty} {name}");
            if let Type::Slice(item) = &parameter.ty {
                _ = write!(outer, "{}* items{n}, usize length{n}, ", declarations.ty(item));
                _ = write!(arguments, ", {ty}(buffer_start(items{n}), length{n})");
                sizes.extend([8, 8]);
            } else {
                _ = write!(outer, "{ty} scalar{n}, ");
                _ = write!(arguments, ", scalar{n}");
                sizes.push(parameter.ty.layout().expect("an argument is plain data").0 as usize);
            }
        }
        signature
    }
}

fn parameter_name(kernel: &ir::Kernel, n: usize) -> String {
    format!("{}_p{n}", identifier(&kernel.parameters[n].name))
}
