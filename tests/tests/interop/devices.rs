//! Two `Gpu`s, which share a card where there is only one.

use gpu_pipeline::cublas::{Blas, gemv};

use crate::common::*;

/// Each device applies the matrix in turn, so `x` ends as `a^(2 · trips) × x`.
#[gpu_pipeline]
fn relay(
    here: &Gpu,
    there: &Gpu,
    blas: &mut [Blas; 2],
    a: &Device<f32>,
    x: &mut Device<f32>,
    trips: usize,
) -> Result<()> {
    let (s, t, n) = (here.stream(), there.stream(), x.len());
    let mut y = here.alloc::<f32>(n);
    let (mut b, mut u, mut v) = (there.alloc(a.len()), there.alloc(n), there.alloc(n));
    t.copy(&a, &mut b);
    for _ in 0..trips {
        s.call(gemv(&mut blas[0], &a, &x, &mut y));
        s.copy(&y, &mut u);
        t.wait(s.record());
        t.call(gemv(&mut blas[1], &b, &u, &mut v));
        t.copy(&v, &mut x);
        s.wait(t.record());
    }
    Ok(())
}

#[test]
fn products_go_back_and_forth() {
    let _turn = take_turn();
    for here in gpus() {
        let there =
            here.ordinal().map_or(Ok(Gpu::cpu()), |_| Gpu::cuda(1).or(Gpu::cuda(0))).unwrap();
        let mut blas = [Blas::new(&here).unwrap(), Blas::new(&there).unwrap()];
        let (a, mut x) =
            (here.upload(&[1.0, 1.0, 0.0, 1.0]).unwrap(), here.upload(&[0.0, 1.0]).unwrap());
        relay(&here, &there, &mut blas, &a, &mut x, 20).unwrap();
        assert_eq!(x.to_vec().unwrap(), [40.0, 1.0]);
        blas.swap(0, 1);
        let crossed = relay(&here, &there, &mut blas, &a, &mut x, 1);
        assert_fails(crossed, ErrorKind::Argument, "`blas[0]` belongs to another `Gpu`");
    }
}
