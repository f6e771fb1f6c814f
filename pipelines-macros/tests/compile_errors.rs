#[test]
fn mistakes_are_compile_errors_on_the_users_own_tokens() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
