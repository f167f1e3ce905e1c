//! What `#[gpu_kernel]` leaves to rustc to reject. `accepted.rs` has each case's corrected twin.

#[test]
fn kernels() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/kernel/rejected_*.rs");
    cases.pass("tests/kernel/accepted.rs");
}
