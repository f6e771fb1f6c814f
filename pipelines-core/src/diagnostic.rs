//! Errors in a pipeline's definitions: what is wrong, where, and what to do about it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

/// A place in a file. Lines and columns count characters from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The path as it is shown: from the project's folder, or from its Cargo workspace.
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
    /// How many characters to underline. Zero underlines one word.
    pub width: usize,
}

impl Location {
    pub fn new(file: impl Into<Arc<str>>, line: usize, column: usize) -> Self {
        Self {
            file: file.into(),
            line,
            column,
            width: 0,
        }
    }

    /// The place of `line` and `column` in a text that starts here.
    pub fn within(&self, line: u64, column: u64) -> Self {
        let (line, column) = (line.max(1) as usize, column.max(1) as usize);
        let column = if line == 1 {
            self.column + column - 1
        } else {
            column
        };
        Self::new(self.file.clone(), self.line + line - 1, column)
    }

    pub fn with_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// The place of the first line of `text` that has `words`, or of its start.
    pub(crate) fn line_with(&self, words: &str, text: &str) -> Self {
        let line = text.lines().position(|line| line.contains(words));
        self.within(line.unwrap_or(0) as u64 + 1, 1)
    }

    /// Its file, as it is found from the project's folder.
    pub fn path_from(&self, root: &Path) -> Option<PathBuf> {
        let mut files = root.ancestors().map(|folder| folder.join(&*self.file));
        files.find(|file| file.is_file())
    }

    fn source_line(&self, root: &Path) -> Option<String> {
        let text = std::fs::read_to_string(self.path_from(root)?).ok()?;
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        lines.nth(self.line.checked_sub(1)?).map(str::to_owned)
    }

    fn bytes_in(&self, line: &str) -> std::ops::Range<usize> {
        let start = line.char_indices().nth(self.column.saturating_sub(1));
        let start = start.map_or(line.len(), |(at, _)| at);
        let end = line[start..]
            .char_indices()
            .enumerate()
            .find(|(index, (_, c))| match self.width {
                0 => *index > 0 && !c.is_alphanumeric() && *c != '_',
                width => *index == width,
            });
        start..end.map_or(line.len(), |(_, (at, _))| start + at)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub location: Option<Location>,
    pub hint: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            location: None,
            hint: None,
        }
    }

    /// Takes apart an error's text whose remedy stands on a last line that starts with `hint: `.
    pub fn from_text(text: &str) -> Self {
        match text.rsplit_once("\nhint: ") {
            Some((message, hint)) => Self::new(message).hint(hint),
            None => Self::new(text),
        }
    }

    /// What [`Self::from_text`] takes apart. It has no place.
    pub fn to_text(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}\nhint: {hint}", self.message),
            None => self.message.clone(),
        }
    }

    /// Gives the error a place, unless it already has a more exact one.
    pub fn at(mut self, location: &Location) -> Self {
        self.location.get_or_insert_with(|| location.clone());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Says which dataset the error is about.
    pub fn about(mut self, dataset: impl fmt::Display) -> Self {
        self.message = format!("{dataset}: {}", self.message);
        self
    }

    /// The error in colour, with an excerpt of its file, which is looked for from `root`.
    pub fn render(&self, root: &Path) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        if let Some(at) = &self.location {
            group = match at.source_line(root) {
                Some(line) => {
                    let underline = AnnotationKind::Primary.span(at.bytes_in(&line));
                    let snippet = Snippet::source(line).line_start(at.line);
                    group.element(snippet.path(&*at.file).annotation(underline))
                }
                None => group.element(Origin::path(&*at.file).line(at.line)),
            };
        }
        let hint = self
            .hint
            .as_ref()
            .map(|hint| Level::HELP.with_name("hint").message(hint));
        Renderer::styled().render(&[group.elements(hint)])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.message)?;
        if let Some(location) = &self.location {
            write!(f, "\n  at {location}")?;
        }
        match &self.hint {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Diagnostic {}

/// Every error that was found.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    /// The value, or `None` with the error kept.
    pub fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.push(diagnostic)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Diagnostic> {
        self.0.iter()
    }

    /// `value` if there is no error, or else the errors in the order of their files.
    pub fn or_ok<T>(mut self, value: T) -> Result<T, Self> {
        self.0.sort_by(|a, b| a.location.cmp(&b.location));
        self.0.dedup();
        if self.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        self.0.extend(diagnostics);
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|diagnostic| writeln!(f, "{diagnostic}"))
    }
}

impl std::error::Error for Diagnostics {}
