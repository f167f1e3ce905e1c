//! What is rejected of library calls and loans. `accepted.rs` has each case's corrected twin.

#[test]
fn interop() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/interop/rejected_*.rs");
    cases.pass("tests/interop/accepted.rs");
}
