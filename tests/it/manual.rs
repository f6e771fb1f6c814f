//! The SQL in the manual. A page's statements make one pipeline, which must pass a dry run.

use crate::project;

#[test]
fn the_statements_of_each_page_are_a_valid_pipeline() {
    for page in [
        "README.md",
        "docs/guide.md",
        "docs/definitions.md",
        "docs/changing-rows.md",
        "docs/refresh.md",
        "docs/kafka.md",
    ] {
        let text =
            std::fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let blocks: Vec<_> = text
            .split("```sql\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
            .collect();
        assert!(!blocks.is_empty(), "{page} has no SQL");
        project(&blocks).ok(&[
            "dry-run",
            "--conf",
            "day=2026-06-30",
            "--conf",
            "landing=landing/orders",
        ]);
    }
}
