//! What hand-written CUDA is made of: thin wrappers that each make one driver call.
//!
//! Nothing here checks a kernel's arguments or the order of accesses. That is left to each rival,
//! as it is in CUDA C++, so a call of `launch` or `copy` below is as unsafe as the driver's.

use std::ffi::{CString, c_void};
use std::marker::PhantomData;
use std::sync::Arc;
use std::{ptr, slice};

use cudarc::driver::{CudaContext, CudaEvent, CudaModule, CudaStream, result, sys};
use cudarc::nvrtc::{self, Ptx};
use gpu_pipeline::Element;

use crate::Result;

/// A kernel that begins with `FOLLOW` can be launched while the one before it is still running.
/// Only a small grid gains by saying so early.
const PRELUDE: &str = r#"
#if defined(PROGRAMMATIC) && __CUDA_ARCH__ >= 900
#define FOLLOW \
    if (gridDim.x * gridDim.y <= 1024) asm volatile("griddepcontrol.launch_dependents;"); \
    asm volatile("griddepcontrol.wait;" ::: "memory");
#else
#define FOLLOW
#endif
"#;

pub struct Rival {
    pub context: Arc<CudaContext>,
}

/// How a module's kernels are launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launches {
    Plain,
    /// With programmatic dependent launch, where the device has it.
    Programmatic,
}

#[derive(Clone, Copy)]
pub struct Kernel {
    function: sys::CUfunction,
    is_programmatic: bool,
}

impl Rival {
    pub fn open() -> Result<Self> {
        // SAFETY: loading NVRTC runs only its own initialisers.
        if !unsafe { nvrtc::sys::is_culib_present() } {
            return Err("the rivals need NVRTC on the loader's path".into());
        }
        Ok(Self { context: CudaContext::new(0)? })
    }

    /// Compiles CUDA C++, and gives the `extern "C"` kernels with these names.
    pub fn kernels<const N: usize>(
        &self,
        source: &str,
        names: [&str; N],
        launches: Launches,
    ) -> Result<[Kernel; N]> {
        let is_programmatic =
            launches == Launches::Programmatic && self.context.compute_capability()?.0 >= 9;
        let image = self.compile(source, is_programmatic)?;
        // SAFETY: the image is a CUBIN. The module stays loaded until the process ends.
        let module = unsafe { result::module::load_data(image.as_ptr().cast()) }?;
        let mut kernels = [Kernel { function: ptr::null_mut(), is_programmatic }; N];
        for (kernel, name) in kernels.iter_mut().zip(names) {
            // SAFETY: the module is loaded.
            kernel.function = unsafe { result::module::get_function(module, CString::new(name)?) }?;
        }
        Ok(kernels)
    }

    /// The same for cudarc's safe API.
    pub fn cudarc_module(&self, source: &str) -> Result<Arc<CudaModule>> {
        Ok(self.context.load_module(Ptx::from_binary(self.compile(source, false)?))?)
    }

    fn compile(&self, source: &str, is_programmatic: bool) -> Result<Vec<u8>> {
        let (major, minor) = self.context.compute_capability()?;
        let mut options = vec![format!("-arch=sm_{major}{minor}")];
        options.extend(is_programmatic.then(|| "-DPROGRAMMATIC".to_owned()));
        let source = CString::new([PRELUDE, source].concat())?;
        let program = nvrtc::result::create_program(&source, None)?;
        // SAFETY: the program and its source are alive until it is destroyed, and the CUBIN is
        // given the room that it asks for.
        unsafe {
            if nvrtc::result::compile_program(program, &options).is_err() {
                let log = nvrtc::result::get_program_log(program)?;
                return Err(String::from_iter(log.iter().map(|&byte| byte as u8 as char)).into());
            }
            let mut size = 0;
            nvrtc::sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut image = vec![0u8; size];
            nvrtc::sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast()).result()?;
            nvrtc::result::destroy_program(program)?;
            Ok(image)
        }
    }

    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream(self.context.new_stream()?))
    }

    pub fn event(&self) -> Result<CudaEvent> {
        Ok(self.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING))?)
    }

    /// Unwritten device memory.
    pub fn device<T: Element>(&self, len: usize) -> Result<Memory<T>> {
        // SAFETY: any bytes are an `Element`.
        let address = unsafe { result::malloc_sync(len * size_of::<T>()) }?;
        Ok(Memory { address, len, element: PhantomData })
    }

    pub fn pinned<T: Element>(&self, data: &[T]) -> Result<Host<T>> {
        // SAFETY: the new memory has room for `data`, which fills it.
        unsafe {
            let pointer = result::malloc_host(size_of_val(data), 0)?.cast::<T>();
            pointer.copy_from_nonoverlapping(data.as_ptr(), data.len());
            Ok(Host { pointer, len: data.len() })
        }
    }
}

pub struct Stream(pub Arc<CudaStream>);

impl Stream {
    pub fn raw(&self) -> sys::CUstream {
        self.0.cu_stream()
    }

    /// Each argument is the low bytes of a word. `grid` is blocks, and threads in each.
    pub fn launch<const N: usize>(
        &self,
        kernel: Kernel,
        grid: (usize, usize),
        arguments: [u64; N],
    ) -> Result<()> {
        self.launch_3d(kernel, [grid.0 as u32, 1, 1], [grid.1 as u32, 1, 1], arguments)
    }

    pub fn launch_3d<const N: usize>(
        &self,
        kernel: Kernel,
        [x, y, z]: [u32; 3],
        [width, height, depth]: [u32; 3],
        mut arguments: [u64; N],
    ) -> Result<()> {
        let mut pointers = arguments.each_mut().map(|word| ptr::from_mut(word).cast::<c_void>());
        let (function, pointers, none) = (kernel.function, pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: each rival passes its kernel's parameters, and orders its accesses by hand.
        let status = unsafe {
            if kernel.is_programmatic {
                let mut attribute: sys::CUlaunchAttribute = std::mem::zeroed();
                attribute.id =
                    sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
                attribute.value.programmaticStreamSerializationAllowed = 1;
                let mut config: sys::CUlaunchConfig = std::mem::zeroed();
                (config.gridDimX, config.gridDimY, config.gridDimZ) = (x, y, z);
                (config.blockDimX, config.blockDimY, config.blockDimZ) = (width, height, depth);
                (config.hStream, config.attrs, config.numAttrs) = (self.raw(), &mut attribute, 1);
                sys::cuLaunchKernelEx(&config, function, pointers, none)
            } else {
                sys::cuLaunchKernel(
                    function,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    0,
                    self.raw(),
                    pointers,
                    none,
                )
            }
        };
        Ok(status.result()?)
    }

    pub fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: each rival keeps its copies within its buffers, and orders them by hand.
        Ok(unsafe { sys::cuMemcpyAsync(to, from, bytes, self.raw()) }.result()?)
    }

    pub fn zero<T>(&self, memory: &Memory<T>) -> Result<()> {
        // SAFETY: it is the whole of the memory.
        Ok(unsafe { result::memset_d8_async(memory.address, 0, memory.bytes(), self.raw()) }?)
    }

    pub fn record(&self, event: &CudaEvent) -> Result<()> {
        // SAFETY: both are alive.
        Ok(unsafe { sys::cuEventRecord(event.cu_event(), self.raw()) }.result()?)
    }

    pub fn wait(&self, event: &CudaEvent) -> Result<()> {
        // SAFETY: both are alive.
        Ok(unsafe { sys::cuStreamWaitEvent(self.raw(), event.cu_event(), 0) }.result()?)
    }

    pub fn sync(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        Ok(unsafe { result::stream::synchronize(self.raw()) }?)
    }

    /// Makes a graph of what `issue` puts on this stream, and on those that join it.
    pub fn capture(&self, issue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is alive, and the capture is ended.
        unsafe {
            result::stream::begin_capture(self.raw(), mode)?;
            let (issued, graph) = (issue(), result::stream::end_capture(self.raw()));
            issued.and_then(|()| Graph::instantiate(graph?))
        }
    }

    /// Makes a graph of one while node, whose body is given the node's handle.
    pub fn capture_loop(&self, body: impl FnOnce(u64) -> Result<()>) -> Result<Graph> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        let (context, mut graph, mut node) =
            (self.0.context().cu_ctx(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: unused parameters are zero, each handle is made before it is used, and the
        // capture is ended.
        unsafe {
            sys::cuGraphCreate(&mut graph, 0).result()?;
            let mut parameters: sys::CUgraphNodeParams = std::mem::zeroed();
            parameters.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            let test = &mut parameters.__bindgen_anon_1.conditional;
            let flags = sys::CU_GRAPH_COND_ASSIGN_DEFAULT;
            sys::cuGraphConditionalHandleCreate(&mut test.handle, graph, context, 1, flags)
                .result()?;
            test.type_ = sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE;
            (test.size, test.ctx) = (1, context);
            sys::cuGraphAddNode_v2(&mut node, graph, ptr::null(), ptr::null(), 0, &mut parameters)
                .result()?;
            let test = parameters.__bindgen_anon_1.conditional;
            sys::cuStreamBeginCaptureToGraph(
                self.raw(),
                *test.phGraph_out,
                ptr::null(),
                ptr::null(),
                0,
                mode,
            )
            .result()?;
            let (issued, ended) = (body(test.handle), result::stream::end_capture(self.raw()));
            issued.and_then(|()| ended.map_err(Into::into)).and_then(|_| Graph::instantiate(graph))
        }
    }

    pub fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: both are alive, and each rival keeps its graph's buffers.
        Ok(unsafe { result::graph::launch(graph.1, self.raw()) }?)
    }
}

pub struct Graph(sys::CUgraph, sys::CUgraphExec);

impl Graph {
    /// # Safety
    ///
    /// The graph is alive, and nothing else owns it.
    unsafe fn instantiate(graph: sys::CUgraph) -> Result<Self> {
        let mut executable = ptr::null_mut();
        // SAFETY: the caller's promise.
        unsafe { sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0) }.result()?;
        Ok(Self(graph, executable))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: neither is used again.
        let _ = unsafe { (result::graph::exec_destroy(self.1), result::graph::destroy(self.0)) };
    }
}

/// Device memory. It is read and written only between trials, when the device is idle.
pub struct Memory<T> {
    pub address: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<T> Memory<T> {
    pub fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl<T: Element> Memory<T> {
    pub fn write(&self, data: &[T]) -> Result<()> {
        assert_eq!(data.len(), self.len);
        // SAFETY: the lengths are equal.
        unsafe { result::memcpy_htod_sync(self.address, data) }?;
        Ok(result::ctx::synchronize()?)
    }

    pub fn read(&self) -> Result<Vec<T>> {
        let mut data = vec![T::zeroed(); self.len];
        // SAFETY: the lengths are equal.
        unsafe { result::memcpy_dtoh_sync(&mut data, self.address) }?;
        Ok(data)
    }
}

impl<T> Drop for Memory<T> {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Pinned memory. A rival looks at it only when no copy of it is running.
pub struct Host<T> {
    pointer: *mut T,
    len: usize,
}

impl<T> Host<T> {
    pub fn address(&self) -> u64 {
        self.pointer.expose_provenance() as u64
    }

    pub fn data(&mut self) -> &mut [T] {
        // SAFETY: it owns this many elements.
        unsafe { slice::from_raw_parts_mut(self.pointer, self.len) }
    }
}

impl<T> Drop for Host<T> {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        let _ = unsafe { result::free_host(self.pointer.cast()) };
    }
}
