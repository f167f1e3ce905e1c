//! Kernels loaded on a device. They stay loaded until the process ends.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::compile::{Binary, Platform, Source, compile, with_standard};
use super::context::Context;
use super::driver::{self, Handle, cu, setup_error, sys};
use super::fusion;
use super::helpers::{self, Helper};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock::lock;
use crate::kernel::launch::{Kernel, Shape};
use crate::kernel::program::{Control, FaultRecord, Image, Program, Reporter, Variant};

/// The shared memory that a block gets without asking.
const USUAL_SHARED_BYTES: u32 = 48 * 1024;

#[derive(Debug)]
pub(super) struct Function {
    raw: Handle<sys::CUfunc_st>,
    /// Unique on its device.
    pub id: u32,
    pub origin: Origin,
    /// The word at which each parameter starts.
    offsets: Box<[usize]>,
    /// The words that all of the parameters take.
    pub words: usize,
    most_threads: u32,
    pub static_shared_bytes: u32,
    has_large_shared: AtomicBool,
    name: &'static str,
}

#[derive(Debug)]
pub(super) enum Origin {
    Generated(Program),
    Helper,
    Foreign,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl Function {
    pub fn raw(&self) -> sys::CUfunction {
        self.raw.0
    }

    /// Whether it waits for the launch before it ahead of any access, and obeys a guard. Only such
    /// a kernel may start before the one that it depends on has finished.
    pub fn cooperates(&self) -> bool {
        !matches!(self.origin, Origin::Foreign)
    }

    /// Adds the driver's form of the parameters: a pointer to each.
    #[inline]
    pub fn point_at(&self, words: &[u64], pointers: &mut SmallVec<[*mut c_void; 16]>) {
        assert_eq!(words.len(), self.words);
        for &at in &self.offsets {
            pointers.push(words[at..].as_ptr().cast_mut().cast());
        }
    }

    /// Tells a launch where to report a fault, if it is of a kernel that can have one.
    #[inline]
    pub fn set_reporter(&self, words: &mut [u64], reporter: Reporter) {
        if let Origin::Generated(_) = self.origin {
            words[self.words - Control::WORDS..][..4].copy_from_slice(&reporter.words());
        }
    }

    /// Makes a launch do nothing while the `u32` at `guard` is zero, and copy it to `latch`.
    /// Either address may be zero, for none.
    pub fn set_guard(&self, words: &mut [u64], guard: u64, latch: u64) {
        let from_end = match self.origin {
            // The control words end with these two and the three of a count.
            Origin::Generated(_) => 5,
            Origin::Helper => 2,
            Origin::Foreign => return assert_eq!(guard, 0, "a foreign kernel takes no guard"),
        };
        words[self.words - from_end..][..2].copy_from_slice(&[guard, latch]);
    }

    /// Checks the limits that depend on the kernel, and asks for large shared memory if need be.
    #[inline]
    pub fn admit(&self, shape: Shape, context: &Context) -> Result<()> {
        let threads: u32 = shape.threads.iter().product();
        let shared = self.static_shared_bytes.saturating_add(shape.shared_bytes);
        if threads <= self.most_threads && shared <= USUAL_SHARED_BYTES {
            return Ok(());
        }
        self.admit_large(threads, shared, context)
    }

    fn admit_large(&self, threads: u32, shared: u32, context: &Context) -> Result<()> {
        let (name, most_shared) = (self.name, context.limits.shared_bytes);
        let refuse = |message| Err(Error::new(ErrorKind::Argument, message));
        if threads > self.most_threads {
            return refuse(format!(
                "kernel `{name}` can have at most {} threads in a block on this device, not \
                 {threads}; use a smaller block",
                self.most_threads,
            ));
        }
        if shared > most_shared {
            return refuse(format!(
                "kernel `{name}` needs {shared} bytes of shared memory, static and dynamic \
                 together, but the device's limit is {most_shared}"
            ));
        }
        if !self.has_large_shared.load(Relaxed) {
            let which = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            let bytes = (most_shared - self.static_shared_bytes) as i32;
            // SAFETY: the function stays loaded.
            unsafe { cu!(cuFuncSetAttribute(self.raw(), which, bytes)) }?;
            self.has_large_shared.store(true, Relaxed);
        }
        Ok(())
    }
}

/// A value that is made once, without holding up the making of others. A failure is not kept.
type Slot<T> = Arc<Mutex<Option<T>>>;

/// Every function of a context.
#[derive(Debug, Default)]
pub(super) struct Functions {
    by_kernel: Mutex<FxHashMap<(usize, Variant), Slot<&'static Function>>>,
    helpers: [Slot<&'static [&'static Function]>; 2],
    pub fused: fusion::compiler::Compiler,
    by_id: Mutex<Vec<&'static Function>>,
}

impl Context {
    pub fn platform(&self) -> Platform {
        Platform { architecture: self.architecture, driver_major: self.driver_version / 1000 }
    }

    pub fn function(&self, kernel: &'static Kernel, variant: Variant) -> Result<&'static Function> {
        let key = (ptr::from_ref(kernel).addr(), variant);
        let slot = Arc::clone(lock(&self.functions.by_kernel).entry(key).or_default());
        fill(&slot, || self.load_kernel(kernel, variant))
    }

    pub fn helper(&self, helper: Helper) -> Result<&'static Function> {
        let (module, place) = helper.place();
        let functions = fill(&self.functions.helpers[module], || {
            let members = helpers::MODULES[module];
            let module = load_module(&helpers::compile(members[0], self.platform())?.image)?;
            let functions = members.iter().map(|member| {
                let raw = find_function(&module, member.name())?;
                self.add_function(raw, member.name(), member.parameters(), Origin::Helper)
            });
            Ok(&*functions.collect::<Result<Vec<_>>>()?.leak())
        })?;
        Ok(functions[place])
    }

    /// The error that a kernel has recorded.
    pub fn explain(&self, record: FaultRecord) -> Error {
        let function = lock(&self.functions.by_id).get((record[0] >> 32) as usize).copied();
        match function.map(|function| &function.origin) {
            Some(Origin::Generated(program)) => program.fault(record),
            _ => Error::new(ErrorKind::Kernel, "a kernel faulted"),
        }
    }

    fn load_kernel(&self, kernel: &'static Kernel, variant: Variant) -> Result<&'static Function> {
        let program = kernel.program()?;
        let binary = binary_of(&program, variant, self.platform())?;
        self.load(program, &binary)
    }

    pub fn load(&self, program: Program, binary: &Binary) -> Result<&'static Function> {
        let name = program.name;
        let symbol = if binary.symbol.is_empty() { &program.entry } else { &binary.symbol };
        let raw = load_module(&binary.image)
            .and_then(|module| find_function(&module, symbol))
            .and_then(|raw| check_parameters(&raw, &program).map(|()| raw))
            .map_err(|cause| match cause.kind() {
                ErrorKind::OutOfMemory => cause,
                _ => setup_error(&format!("cannot load kernel `{name}`"), &cause),
            })?;
        let parameters = program.parameters.clone();
        let origin =
            if program.is_generated { Origin::Generated(program) } else { Origin::Foreign };
        self.add_function(raw, name, &parameters, origin)
    }

    fn add_function(
        &self,
        raw: Handle<sys::CUfunc_st>,
        name: &'static str,
        parameters: &[usize],
        origin: Origin,
    ) -> Result<&'static Function> {
        use sys::CUfunction_attribute::*;
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: the function stays loaded, and it writes one integer.
            unsafe { cu!(cuFuncGetAttribute(&mut value, which, raw.0)) }.map(|()| value as u32)
        };
        let most_threads = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        let static_shared_bytes = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let mut words = 0;
        let offsets = parameters.iter().map(|bytes| {
            words += bytes.div_ceil(8);
            words - bytes.div_ceil(8)
        });
        let mut by_id = lock(&self.functions.by_id);
        let function = Box::leak(Box::new(Function {
            raw,
            id: by_id.len() as u32,
            origin,
            offsets: offsets.collect(),
            words,
            most_threads,
            static_shared_bytes,
            has_large_shared: AtomicBool::new(false),
            name,
        }));
        by_id.push(function);
        Ok(function)
    }
}

fn fill<T: Copy>(slot: &Slot<T>, make: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut slot = lock(slot);
    match *slot {
        Some(value) => Ok(value),
        None => Ok(*slot.insert(make()?)),
    }
}

pub(super) fn binary_of(program: &Program, variant: Variant, platform: Platform) -> Result<Binary> {
    let image = match &program.image {
        Image::Source { text, headers, options } => {
            let mut options = options.clone();
            options.extend(variant.options());
            let expression = (!program.is_generated).then_some(program.entry.as_str());
            let text =
                &if program.is_generated { helpers::with_prologue(text) } else { text.clone() };
            let headers = &if program.is_generated { Vec::new() } else { with_standard(headers) };
            let source =
                Source { name: program.name, text, headers, options: &options, expression };
            return compile(&source, platform);
        }
        Image::Ptx(text) => [text.trim_start_matches('\u{feff}').as_bytes(), b"\0"].concat(),
        // A copy is aligned as the driver needs, which included bytes may not be.
        Image::Cubin(bytes) => [bytes, &b"\0"[..]].concat(),
    };
    Ok(Binary { image, symbol: String::new() })
}

fn load_module(image: &[u8]) -> Result<Handle<sys::CUmod_st>> {
    use sys::CUjit_option::*;
    let mut log = [0u8; 4096];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
    let (mut module, image) = (Handle::null(), image.as_ptr().cast());
    // SAFETY: the image is NVRTC's, or one that an `unsafe` declaration vouches for, and text ends
    // in a nul. Each option has its value.
    let loaded = unsafe {
        cu!(cuModuleLoadDataEx(&mut module.0, image, 2, options.as_mut_ptr(), values.as_mut_ptr()))
    };
    loaded.map(|()| module).map_err(|cause| {
        let log = String::from_utf8_lossy(&log);
        match log.trim_end_matches(['\0', '\n']) {
            "" => cause,
            log => Error::new(cause.kind(), format!("{cause}\n{log}")),
        }
    })
}

fn find_function(module: &Handle<sys::CUmod_st>, symbol: &str) -> Result<Handle<sys::CUfunc_st>> {
    let (mut raw, name) = (Handle::null(), CString::new(symbol).unwrap_or_default());
    // SAFETY: the module stays loaded, and it writes one handle.
    unsafe { cu!(cuModuleGetFunction(&mut raw.0, module.0, name.as_ptr())) }
        .map_err(|cause| setup_error(&format!("looking for the entry `{symbol}`"), &cause))?;
    Ok(raw)
}

/// Drivers before CUDA 12.4 cannot tell, so there a declaration is taken on trust.
fn check_parameters(raw: &Handle<sys::CUfunc_st>, program: &Program) -> Result<()> {
    if sys::cuFuncGetParamInfo().is_none() {
        return Ok(());
    }
    let size_of = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function stays loaded, and it writes two numbers or refuses the index.
        unsafe { cu!(cuFuncGetParamInfo(raw.0, index, &mut offset, &mut size)) }.ok().map(|()| size)
    };
    // The compiler has counted the parameters of source. Asking for one more than there are is a
    // failed call, which `compute-sanitizer` reports.
    let declared = &program.parameters[..];
    let most = if let Image::Source { .. } = program.image { declared.len() } else { usize::MAX };
    let actual: Vec<usize> = (0..most).map_while(size_of).collect();
    driver::check_alive()?;
    if actual == declared {
        return Ok(());
    }
    let message = format!(
        "its device code takes {} parameters of {actual:?} bytes, but it is declared with {} of \
         {declared:?}; correct the Rust signature (a buffer is one pointer)",
        actual.len(),
        declared.len(),
    );
    Err(Error::new(ErrorKind::Setup, message))
}
