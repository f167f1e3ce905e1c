//! The `decode` example's token loop, against the same calls through cudarc.

#[path = "../../decode/model.rs"]
mod model;
#[path = "../../decode/weights.rs"]
mod weights;

use std::rc::Rc;
use std::sync::Arc;

use cudarc::cublas::sys::{self, cublasOperation_t::CUBLAS_OP_T};
use cudarc::cublas::{CudaBlas, Gemv, GemvConfig};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchArgs, LaunchConfig, PushKernelArg,
};

use self::model::{ATTEND, ATTEND_BLOCK, Model};
use self::weights::{CONTEXT, HEADS, HIDDEN, LAYERS, VOCABULARY, WIDTH, Weights};
use crate::Result;
use crate::measure::{Bench, OURS, Variant, Workload, time};
use crate::rival::Stream;

type Reference = Rc<Weights<Vec<f32>>>;

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "decode",
    unit: "token",
    units: CONTEXT,
    rounds: 9,
    targets: &[("cudarc", 2.0)],
    variants: |bench| {
        let weights = Rc::new(Weights::random());
        // The library's variant comes first, because it finds cuBLAS where cudarc does not look.
        Ok(vec![
            ours(bench, weights.clone())?,
            calls(bench, weights.clone())?,
            graph(bench, weights)?,
        ])
    },
}];

/// The example's Rust kernels. The position is in device memory, as a captured graph needs.
const SOURCE: &str = r#"
extern "C" __global__ void embed(const float* table, const float* places, const unsigned* tokens,
                                 float* x, const unsigned* position) {
    unsigned i = threadIdx.x;
    x[i] = table[tokens[*position] * WIDTH + i] + places[*position * WIDTH + i];
}
extern "C" __global__ void normalise(const float* x, float* y) {
    float values[WIDTH / 32], squares = 0;
    for (int i = 0; i < WIDTH / 32; i++) {
        values[i] = x[i * 32 + threadIdx.x];
        squares += values[i] * values[i];
    }
    for (int mask = 16; mask; mask /= 2) squares += __shfl_xor_sync(~0u, squares, mask);
    for (int i = 0; i < WIDTH / 32; i++) y[i * 32 + threadIdx.x] = values[i] / sqrtf(squares / WIDTH);
}
extern "C" __global__ void rectify(float* x) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = fmaxf(x[i], 0);
}
extern "C" __global__ void choose(const float* logits, unsigned* tokens, unsigned* position) {
    float best = logits[threadIdx.x];
    unsigned token = threadIdx.x;
    for (unsigned i = token + 32; i < VOCABULARY; i += 32)
        if (logits[i] > best) best = logits[i], token = i;
    for (int mask = 16; mask; mask /= 2) {
        float other = __shfl_xor_sync(~0u, best, mask);
        unsigned its = __shfl_xor_sync(~0u, token, mask);
        if (other > best) best = other, token = its;
    }
    if (threadIdx.x == 0) tokens[++*position] = token;
}"#;

fn ours(bench: &Bench, weights: Reference) -> Result<Variant> {
    let gpu = bench.gpu.clone();
    let mut model = Model::new(&gpu, &weights)?;
    Ok(Variant::new(OURS, move || {
        let mut tokens = gpu.upload(&[0; CONTEXT + 1])?;
        let elapsed = time(|| {
            (0..CONTEXT).try_for_each(|position| model.step(&gpu, &mut tokens, position))?;
            Ok(gpu.wait_idle()?)
        })?;
        weights.verify(&tokens.to_vec()?)?;
        Ok(elapsed)
    }))
}

/// cudarc at its fastest: one stream, no tracking of events, and nothing allocated in the loop.
struct ByHand {
    stream: Arc<CudaStream>,
    blas: CudaBlas,
    kernels: [CudaFunction; 5],
    weights: Weights<CudaSlice<f32>>,
    caches: Vec<CudaSlice<f32>>,
    scratch: [CudaSlice<f32>; 6],
    tokens: CudaSlice<u32>,
    position: CudaSlice<u32>,
}

impl ByHand {
    fn new(bench: &Bench, weights: &Reference) -> Result<Self> {
        // SAFETY: loading cuBLAS runs only its own initialisers.
        if !unsafe { sys::is_culib_present() } {
            return Err("the rivals need cuBLAS on the loader's path".into());
        }
        let context = CudaContext::new(0)?;
        // SAFETY: this context's slices are used on one stream.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream()?;
        let attend =
            ATTEND.replace("unsigned position) {", "unsigned* at) { unsigned position = *at;");
        let module = bench.rival.cudarc_module(&format!(
            "#define WIDTH {WIDTH}\n#define CONTEXT {CONTEXT}\n#define VOCABULARY {VOCABULARY}\n\
             #define ATTEND_BLOCK {ATTEND_BLOCK}\n{attend}{SOURCE}"
        ))?;
        let [a, b, c, d, e] = ["embed", "normalise", "attend", "rectify", "choose"]
            .map(|name| module.load_function(name));
        let zeros = |len| stream.alloc_zeros::<f32>(len);
        let [x, normal, qkv, mixed, hidden, logits] =
            [WIDTH, WIDTH, 3 * WIDTH, WIDTH, HIDDEN, VOCABULARY].map(zeros);
        Ok(Self {
            blas: CudaBlas::new(Arc::clone(&stream))?,
            kernels: [a?, b?, c?, d?, e?],
            weights: weights.upload(|matrix| stream.clone_htod(matrix))?,
            caches: (0..LAYERS).map(|_| zeros(CONTEXT * 2 * WIDTH)).collect::<Result<_, _>>()?,
            scratch: [x?, normal?, qkv?, mixed?, hidden?, logits?],
            tokens: stream.alloc_zeros(CONTEXT + 1)?,
            position: stream.alloc_zeros(1)?,
            stream,
        })
    }

    fn step(&mut self) -> Result<()> {
        let Self { stream, blas, kernels, weights, caches, scratch, tokens, position } = self;
        let [embed, normalise, attend, rectify, choose] = &*kernels;
        let [x, normal, qkv, mixed, hidden, logits] = scratch;
        let on = |kernel| stream.launch_builder(kernel);
        let (table, places) = (&weights.embedding, &weights.places);
        launch(
            on(embed).arg(table).arg(places).arg(&*tokens).arg(&mut *x).arg(&*position),
            1,
            WIDTH,
        )?;
        for (layer, cache) in weights.layers.iter().zip(caches) {
            launch(on(normalise).arg(&*x).arg(&mut *normal), 1, 32)?;
            product(blas, &layer.qkv, normal, qkv, 0.0)?;
            launch(
                on(attend).arg(&*qkv).arg(cache).arg(&mut *mixed).arg(&*position),
                HEADS,
                ATTEND_BLOCK,
            )?;
            product(blas, &layer.merge, mixed, x, 1.0)?;
            launch(on(normalise).arg(&*x).arg(&mut *normal), 1, 32)?;
            product(blas, &layer.up, normal, hidden, 0.0)?;
            launch(on(rectify).arg(&mut *hidden), HIDDEN / 256, 256)?;
            product(blas, &layer.down, hidden, x, 1.0)?;
        }
        launch(on(normalise).arg(&*x).arg(&mut *normal), 1, 32)?;
        product(blas, &weights.output, normal, logits, 0.0)?;
        launch(on(choose).arg(&*logits).arg(tokens).arg(position), 1, 32)
    }

    fn variant(
        mut self,
        name: &'static str,
        weights: Reference,
        step: impl Fn(&mut Self) -> Result<()> + 'static,
    ) -> Variant {
        Variant::new(name, move || {
            self.stream.memset_zeros(&mut self.tokens)?;
            self.stream.memset_zeros(&mut self.position)?;
            self.stream.synchronize()?;
            let elapsed = time(|| {
                (0..CONTEXT).try_for_each(|_| step(&mut self))?;
                Ok(self.stream.synchronize()?)
            })?;
            weights.verify(&self.stream.clone_dtoh(&self.tokens)?)?;
            Ok(elapsed)
        })
    }
}

fn launch(arguments: &mut LaunchArgs<'_>, blocks: usize, threads: usize) -> Result<()> {
    let (grid_dim, block_dim) = ((blocks as u32, 1, 1), (threads as u32, 1, 1));
    // SAFETY: `step` gives each kernel its parameters, and the grid that it is written for.
    unsafe { arguments.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }) }?;
    Ok(())
}

fn product(
    blas: &CudaBlas,
    matrix: &CudaSlice<f32>,
    x: &CudaSlice<f32>,
    y: &mut CudaSlice<f32>,
    beta: f32,
) -> Result<()> {
    let (m, n) = (x.len() as i32, y.len() as i32);
    let config =
        GemvConfig { trans: CUBLAS_OP_T, m, n, alpha: 1.0, lda: m, incx: 1, beta, incy: 1 };
    // SAFETY: each matrix has a row for each element of `y`, and a column for each of `x`.
    Ok(unsafe { blas.gemv(config, matrix, x, y) }?)
}

fn calls(bench: &Bench, weights: Reference) -> Result<Variant> {
    Ok(ByHand::new(bench, &weights)?.variant("cudarc", weights, ByHand::step))
}

/// The same calls, captured once by hand.
fn graph(bench: &Bench, weights: Reference) -> Result<Variant> {
    let mut hand = ByHand::new(bench, &weights)?;
    hand.step()?;
    let stream = Stream(Arc::clone(&hand.stream));
    let graph = stream.capture(|| hand.step())?;
    Ok(hand.variant("graph", weights, move |_| stream.replay(&graph)))
}
