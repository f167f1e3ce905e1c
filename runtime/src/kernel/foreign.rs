//! Kernels whose CUDA code the user supplies.

use std::fmt::Write;

use super::lang::value::{Argument, Data, Kind};
use super::launch::Body;
use super::program::{Image, Program};
use crate::base::error::{Error, ErrorKind, Result};

/// A foreign kernel's declaration.
#[derive(Debug)]
pub struct Foreign {
    /// Its device code.
    pub code: DeviceCode,
    /// A C++ name expression for source, and otherwise the symbol.
    pub entry: &'static str,
    /// As the Rust signature declares them.
    pub parameters: &'static [Parameter],
    /// What the CPU back end does.
    pub on_cpu: OnCpu,
}

/// The forms that foreign code takes.
#[derive(Debug)]
pub enum DeviceCode {
    /// CUDA C++.
    Source {
        /// The main file.
        text: &'static str,
        /// The name and text of each file that it includes.
        headers: &'static [(&'static str, &'static str)],
        /// Each `NAME` or `NAME=value`.
        defines: &'static [&'static str],
        /// Passed to NVRTC.
        options: &'static [&'static str],
    },
    /// PTX text.
    Ptx(&'static str),
    /// A CUBIN or a fat binary.
    Cubin(&'static [u8]),
}

/// What the CPU back end does with a foreign kernel.
#[derive(Debug)]
pub enum OnCpu {
    /// Reports an error.
    Refuse,
    /// Checks the launch's ordering, and computes nothing.
    Skip,
    /// Runs this body.
    Twin(Body),
}

/// One parameter of a foreign kernel.
#[derive(Debug)]
pub struct Parameter {
    name: &'static str,
    passing: Passing,
    /// Of the value, or of a buffer's element.
    size: usize,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Passing {
    Value,
    Shared,
    Exclusive,
}

impl Parameter {
    /// A parameter that is passed by value.
    pub const fn value<T: Argument>(name: &'static str) -> Self {
        Self { name, passing: Passing::Value, size: size_of::<T>(), kind: T::ARGUMENT_KIND }
    }

    /// A slice, which the kernel takes as a pointer.
    pub const fn buffer<T: Data>(name: &'static str, writes: bool) -> Self {
        let passing = if writes { Passing::Exclusive } else { Passing::Shared };
        Self { name, passing, size: size_of::<T>(), kind: T::KIND }
    }

    fn passed_size(&self) -> usize {
        if self.passing == Passing::Value { self.size } else { 8 }
    }

    /// What the C++ parameter must be, in words.
    fn expectation(&self) -> String {
        let kind = match self.kind {
            Kind::Signed => "a signed integer",
            Kind::Unsigned => "an unsigned integer",
            Kind::Float => "a float",
            Kind::Bool => "a bool",
            Kind::Other => "a struct or array",
        };
        let passing = match self.passing {
            Passing::Value => "",
            Passing::Shared => "a pointer to const: ",
            Passing::Exclusive => "a pointer to non-const: ",
        };
        format!("{passing}{kind} of {} bytes", self.size)
    }
}

impl Foreign {
    /// The number of a launch's words that the device code takes.
    pub(super) fn words(&self) -> usize {
        self.parameters.iter().map(|parameter| parameter.passed_size().div_ceil(8)).sum()
    }

    pub(super) fn twin(&self, name: &str) -> Result<Option<Body>> {
        match self.on_cpu {
            OnCpu::Twin(body) => Ok(Some(body)),
            OnCpu::Skip => Ok(None),
            OnCpu::Refuse => Err(Error::new(
                ErrorKind::Setup,
                format!(
                    "the CPU back end cannot run the foreign kernel `{name}`; give its declaration \
                     a Rust body, or add `skip_on_cpu` to its attribute to check only the ordering"
                ),
            )),
        }
    }

    pub(super) fn program(&self, name: &'static str) -> Program {
        let image = match self.code {
            DeviceCode::Ptx(text) => Image::Ptx(text),
            DeviceCode::Cubin(bytes) => Image::Cubin(bytes),
            DeviceCode::Source { text, headers, defines, options } => {
                let defines = defines.iter().map(|define| format!("-D{define}"));
                let options = defines.chain(options.iter().map(|&option| option.into())).collect();
                // Two line ends, in case the last line ends in a backslash.
                let text = format!("{}\n\n{}", without_byte_order_mark(text), self.assertions());
                Image::Source { text, headers, options }
            }
        };
        let parameters = self.parameters.iter().map(Parameter::passed_size).collect();
        Program {
            image,
            entry: self.entry.into(),
            parameters,
            name,
            is_generated: false,
            is_brief: false,
            first_loads: None,
            sites: Vec::new(),
        }
    }

    /// C++ that compiles only if the kernel's parameters are as Rust declares them.
    fn assertions(&self) -> String {
        let (entry, count) = (self.entry, self.parameters.len());
        let mut text = format!(
            "#line 1 \"the Rust declaration\"\n{}\
             typedef decltype(gpu_pipeline_check::signature(&{entry})) gpu_pipeline_kernel;\n\
             static_assert(gpu_pipeline_kernel::count == {count}, \
             \"the Rust declaration has {count} parameters, and the kernel does not\");\n",
            include_str!("cuda/signature.cuh")
        );
        for (n, parameter) in self.parameters.iter().enumerate() {
            let Parameter { name, passing, size, kind } = parameter;
            _ = writeln!(
                text,
                "static_assert(gpu_pipeline_check::At<{n}, gpu_pipeline_kernel>::is(\
                 gpu_pipeline_check::{passing:?}, gpu_pipeline_check::{kind:?}, {size}), \
                 \"as Rust declares it, parameter `{name}` must be {}\");",
                parameter.expectation()
            );
        }
        text
    }
}

fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
