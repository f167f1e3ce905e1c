//! Five classic mistakes. Each one's fix is the example that its file's name starts with.

#[test]
fn classic_mistakes_are_rejected() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
