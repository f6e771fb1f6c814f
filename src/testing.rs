//! Tests of a pipeline, for `#[test]` functions beside its datasets.

use std::path::Path;

use pipelines_core::{Counts, Rows, Spec};
use pipelines_runtime::{Error, Sandbox};

use crate::threads::on_all_cores;

/// Runs datasets on given rows, in a scratch warehouse. Its methods panic to fail the test.
///
/// Rows are CSV with a header, or JSON objects, and may be indented. Nothing is read but the given rows.
///
/// ```no_run
/// pipelines::Test::new()
///     .given("landing/orders", "order_id,amount\n1,5.00\n2,-1.00")
///     .run("orders")
///     .assert_rows("orders", "order_id\n1")
///     .assert_counts("orders", "positive_amount", 1, 1);
/// ```
pub struct Test(Sandbox);

#[track_caller]
fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

impl Default for Test {
    fn default() -> Self {
        Self::new()
    }
}

impl Test {
    /// For the `pipeline.yml` in the current folder or above it. Cargo runs tests in their crate's folder.
    #[track_caller]
    pub fn new() -> Self {
        let found = Spec::find(&std::env::current_dir().unwrap_or_default());
        let spec = found
            .and_then(|file| Spec::load(&file, None))
            .map_err(Error::invalid);
        Self(or_panic(spec.and_then(Sandbox::new)))
    }

    /// Overrides a value of the spec's `configuration`.
    #[track_caller]
    pub fn conf(&mut self, key: &str, value: &str) -> &mut Self {
        or_panic(self.0.spec.conf.set(key, value).map_err(Error::invalid));
        self
    }

    /// Adds rows to `input`: a dataset, another table, the path of a source or a topic.
    #[track_caller]
    pub fn given(&mut self, input: &str, rows: &str) -> &mut Self {
        self.give(input, Rows::Text(rows.to_owned()))
    }

    /// As [`Self::given`], for a table whose types no definition tells. `schema` is as in `id BIGINT, name STRING`.
    #[track_caller]
    pub fn given_typed(&mut self, input: &str, schema: &str, rows: &str) -> &mut Self {
        self.give(
            input,
            Rows::Typed {
                rows: rows.to_owned(),
                schema: Some(schema.to_owned()),
            },
        )
    }

    /// As [`Self::given`], with the rows of a file. Its path starts at the project's folder.
    #[track_caller]
    pub fn given_file(&mut self, input: &str, file: impl AsRef<Path>) -> &mut Self {
        self.give(
            input,
            Rows::File {
                file: file.as_ref().to_owned(),
                schema: None,
            },
        )
    }

    #[track_caller]
    fn give(&mut self, input: &str, rows: Rows) -> &mut Self {
        let root = self.0.spec.root.clone();
        or_panic(self.0.give(input, &rows, &root));
        self
    }

    /// Runs `datasets`, and all that lies between them and the given rows. They are names or wildcards
    /// with commas between them, so `*` is the whole graph. A later run goes on from this one.
    #[track_caller]
    pub fn run(&mut self, datasets: &str) -> &mut Self {
        self.run_to(datasets, &[])
    }

    /// As [`Self::run`], but `table` must fail, with `words` in its error.
    #[track_caller]
    pub fn run_fails(&mut self, table: &str, words: &str) -> &mut Self {
        self.run_to(table, &[(table, words)])
    }

    #[track_caller]
    fn run_to(&mut self, datasets: &str, failures: &[(&str, &str)]) -> &mut Self {
        or_panic(on_all_cores(
            self.0.run(&Vec::from_iter(datasets.split(','))),
        ));
        or_panic(self.0.check_failures(failures));
        self
    }

    /// Compares in any order, and only the columns that `rows` has. Empty text is no rows.
    #[track_caller]
    pub fn assert_rows(&mut self, dataset: &str, rows: &str) -> &mut Self {
        let rows = Rows::Text(rows.to_owned());
        or_panic(on_all_cores(self.0.check_rows(
            dataset,
            &rows,
            &self.0.spec.root,
        )));
        self
    }

    /// How many rows passed and failed an expectation of `table`, or of a view that it reads, in the last run.
    #[track_caller]
    pub fn assert_counts(
        &mut self,
        table: &str,
        expectation: &str,
        passed: u64,
        failed: u64,
    ) -> &mut Self {
        or_panic(
            self.0
                .check_counts(table, expectation, Counts { passed, failed }),
        );
        self
    }
}
