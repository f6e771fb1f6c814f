//! A project's tests, which are the YAML files in its `tests` folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;

use crate::folder::matching_files;
use crate::{Diagnostic, Location, Spec, yaml};

#[derive(Debug)]
pub struct TestCase {
    pub name: String,
    pub location: Location,
    /// Where the paths of its files start.
    pub folder: PathBuf,
    pub first_step: TestStep,
}

/// One run, and what must hold after it.
#[derive(Debug, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "keys such as `given` and `expect`"
)]
pub struct TestStep {
    pub configuration: BTreeMap<String, String>,
    pub given: IndexMap<String, Rows>,
    pub expect: IndexMap<String, Rows>,
    /// By table, and then by expectation.
    pub counts: IndexMap<String, IndexMap<String, Counts>>,
    /// By table, some words of its error.
    pub fails: IndexMap<String, String>,
    pub then: Option<Box<TestStep>>,
}

#[derive(Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected CSV or JSON lines as text, or `file: PATH`, or `rows: TEXT`; `schema` may go with the last two"
)]
pub enum Rows {
    Text(String),
    Typed {
        rows: String,
        schema: Option<String>,
    },
    File {
        file: PathBuf,
        schema: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "`{passed: N, failed: N}`")]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
}

impl TestStep {
    pub fn and_later_ones(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |step| step.then.as_deref())
    }

    /// The datasets that it says something of.
    pub fn subjects(&self) -> impl Iterator<Item = &String> {
        self.expect
            .keys()
            .chain(self.counts.keys())
            .chain(self.fails.keys())
    }
}

pub fn read_tests(spec: &Spec) -> Result<Vec<TestCase>, Diagnostic> {
    let (folder, mut cases) = (spec.root.join("tests"), Vec::new());
    if folder.is_dir() {
        let files = matching_files(&folder, "**", &["yml", "yaml"]);
        for file in
            files.map_err(|error| Diagnostic::new(format!("cannot list the tests: {error}")))?
        {
            cases.extend(read_file(&file, &spec.root)?);
        }
    }
    Ok(cases)
}

fn read_file(file: &Path, root: &Path) -> Result<Vec<TestCase>, Diagnostic> {
    let start = Location::new(
        file.strip_prefix(root).unwrap_or(file).to_string_lossy(),
        1,
        1,
    );
    let text = std::fs::read_to_string(file);
    let text =
        text.map_err(|error| Diagnostic::new(format!("cannot read {}: {error}", start.file)))?;
    let case = |(name, first_step): (String, TestStep)| {
        let location = start
            .line_with(&name, &text)
            .with_width(name.chars().count());
        let last_step = first_step.and_later_ones().last();
        if last_step.is_none_or(|step| step.subjects().next().is_none()) {
            let diagnostic =
                Diagnostic::new("this test ends without checking anything").at(&location);
            return Err(diagnostic.hint("give it `expect`, `counts` or `fails`"));
        }
        let folder = file.parent().unwrap_or(root).to_owned();
        Ok(TestCase {
            name,
            location,
            folder,
            first_step,
        })
    };
    let steps: IndexMap<String, TestStep> = yaml::parse(&text, "test", &start)?;
    steps.into_iter().map(case).collect()
}
