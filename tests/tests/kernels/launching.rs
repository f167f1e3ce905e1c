use gpu_pipeline::__private::*;
use gpu_pipeline::prelude::*;
use gpu_pipeline::*;
static INFO: Info = Info { name: "t", marker: || "t", eager: false, streams: &["s"] };
#[allow(unsafe_code)]
pub fn map<A: Element, B: Element>(
    kernel: impl for<'a> Fn(In<'a, A>, Out<'a, B>) -> Launch<'a>,
    input: &[A],
    len: usize,
    grid: impl for<'a> IntoGrid<'a>,
) -> Result<Vec<B>> {
    let gpu = Gpu::new()?;
    let (x, mut y) = (gpu.upload(input)?, gpu.zeros::<B>(len)?);
    unsafe {
        let call = Call::enter(&[&gpu], &INFO)?;
        let s = call.scope(0).stream(0)?;
        s.launch(
            kernel(In::from_shared(&x.region("x")), Out::from_exclusive(&y.region_mut("y"))),
            grid,
        )?;
        s.sync()?;
        call.finish()?;
    }
    y.to_vec()
}
