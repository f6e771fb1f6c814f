//! Errors, sorted by what can be done about them.

use std::error::Error as StdError;

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use pipelines_core::{Diagnostic, Diagnostics, Location, did_you_mean};
use pipelines_files::FileError;
use pipelines_kafka::KafkaError;
use pipelines_lakehouse::LakehouseError;

/// Why a command did not do its work.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The definitions, or what was asked for, are wrong.
    #[error("{0}")]
    Invalid(Diagnostics),
    /// The request was sound, but failed or was refused.
    #[error("{0}")]
    Failed(Diagnostics),
}

impl Error {
    pub fn diagnostics(&self) -> &Diagnostics {
        match self {
            Self::Invalid(diagnostics) | Self::Failed(diagnostics) => diagnostics,
        }
    }

    pub fn invalid(diagnostic: Diagnostic) -> Self {
        Self::Invalid(diagnostic.into())
    }

    pub fn failed(diagnostic: Diagnostic) -> Self {
        Self::Failed(diagnostic.into())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let mut diagnostics = Diagnostics::default();
        diagnostics.extend(fault.diagnostics);
        if fault.kind == FaultKind::Invalid {
            Self::Invalid(diagnostics)
        } else {
            Self::Failed(diagnostics)
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Fault::from(error).into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum FaultKind {
    /// A definition is wrong.
    Invalid,
    /// The data is wrong, or the work is refused.
    Data,
    /// Storage or a broker failed, and may not if asked again.
    Passing,
    /// An executor could not fetch the rows of another.
    Lost,
    /// Another run changed a table first.
    Conflict,
    /// A check that reads the clock failed, and new rows may mend that.
    Stale,
    /// A view does not hold a row that an incremental refresh would take out of it.
    Diverged,
    /// A plan gave more rows than it was allowed to bring into memory.
    TooLarge,
    /// A source has no declared columns, and no file yet to tell them.
    Waiting,
    /// An input has a fault of its own, which is reported there.
    Upstream,
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    /// One, but for a query that names several unknown tables.
    pub diagnostics: Vec<Diagnostic>,
    /// The source file whose content is at fault, as the user would write it.
    pub file: Option<String>,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.diagnostics[0].fmt(f)
    }
}

impl StdError for Fault {}

impl Fault {
    pub fn new(kind: FaultKind, diagnostic: Diagnostic) -> Self {
        Self {
            kind,
            diagnostics: vec![diagnostic],
            file: None,
        }
    }

    pub fn all_invalid(diagnostics: Vec<Diagnostic>) -> Self {
        Self {
            kind: FaultKind::Invalid,
            diagnostics,
            file: None,
        }
    }

    pub fn invalid(diagnostic: Diagnostic) -> Self {
        Self::new(FaultKind::Invalid, diagnostic)
    }

    pub fn data(diagnostic: Diagnostic) -> Self {
        Self::new(FaultKind::Data, diagnostic)
    }

    pub fn conflict(table: impl std::fmt::Display) -> Self {
        let diagnostic = Diagnostic::new(format!("another run kept changing `{table}`"));
        Self::new(
            FaultKind::Conflict,
            diagnostic.hint("nothing was lost; run again when the other has ended"),
        )
    }

    /// Whether it may go away with nobody doing anything here.
    pub fn may_pass(&self) -> bool {
        matches!(
            self.kind,
            FaultKind::Passing | FaultKind::Conflict | FaultKind::Stale | FaultKind::Upstream
        )
    }

    pub fn with_kind(self, kind: FaultKind) -> Self {
        Self { kind, ..self }
    }

    pub fn map(self, change: impl Fn(Diagnostic) -> Diagnostic) -> Self {
        Self {
            diagnostics: self.diagnostics.into_iter().map(change).collect(),
            ..self
        }
    }

    pub fn at(self, location: &Location) -> Self {
        self.map(|diagnostic| diagnostic.at(location))
    }

    pub fn first(mut self) -> Diagnostic {
        self.diagnostics.swap_remove(0)
    }

    /// An error from planning. `text` is where the SQL that was planned starts, if it is in a file.
    pub fn planning(error: &DataFusionError, text: Option<&Location>) -> Self {
        if let Some(ours) = Self::among_causes(error) {
            return ours;
        }
        let describe = |error: &DataFusionError| {
            let Some(given) = error.diagnostic() else {
                return describe_plainly(error);
            };
            let mut diagnostic = Diagnostic::from_text(&given.message);
            diagnostic.hint = given
                .helps
                .first()
                .map(|help| help.message.clone())
                .or(diagnostic.hint);
            diagnostic.location = text
                .zip(given.span)
                .map(|(text, span)| place_of(span, text));
            diagnostic
        };
        Self::all_invalid(error.iter().map(describe).collect())
    }

    fn among_causes(error: &DataFusionError) -> Option<Self> {
        let mut causes =
            std::iter::successors(Some(error as &(dyn StdError + 'static)), |&error| {
                error.source()
            });
        causes.find_map(|cause| {
            (cause.downcast_ref::<Self>().cloned())
                .or_else(|| cause.downcast_ref().map(Self::of_file))
                .or_else(|| {
                    cause
                        .downcast_ref::<KafkaError>()
                        .map(|error| Self::of(error, error.is_passing()))
                })
                .or_else(|| {
                    cause
                        .downcast_ref::<LakehouseError>()
                        .map(|error| Self::of(error, error.is_passing()))
                })
        })
    }

    fn of_file(error: &FileError) -> Self {
        let file = match error {
            FileError::Content { path, .. } => Some(path.clone()),
            _ => None,
        };
        Self {
            file,
            ..Self::of(error, error.is_passing())
        }
    }

    fn of(error: &dyn StdError, is_passing: bool) -> Self {
        let kind = if is_passing {
            FaultKind::Passing
        } else {
            FaultKind::Data
        };
        Self::new(
            kind,
            Diagnostic::from_text(&pipelines_s3::without_reply(&error.to_string())),
        )
    }
}

pub(crate) fn place_of(span: datafusion::common::Span, text: &Location) -> Location {
    let is_one_line = span.start.line == span.end.line;
    let width = if is_one_line {
        span.end.column.saturating_sub(span.start.column)
    } else {
        0
    };
    text.within(span.start.line, span.start.column)
        .with_width(width as usize)
}

fn describe_plainly(error: &DataFusionError) -> Diagnostic {
    match error.find_root() {
        DataFusionError::SchemaError(cause, _)
            if let SchemaError::FieldNotFound {
                field,
                valid_fields,
            } = &**cause =>
        {
            let names: Vec<_> = valid_fields
                .iter()
                .map(|column| column.name.as_str())
                .collect();
            let hint = match names
                .iter()
                .find(|name| name.to_lowercase() == field.name && **name != field.name)
            {
                Some(name) => format!("`col` puts a name in lower case; write ident({name:?})"),
                None if field.name == "_metadata" => {
                    "call `.with_metadata()` before `.load()`".to_owned()
                }
                None if let Some(parent) = field
                    .relation
                    .as_ref()
                    .filter(|parent| names.contains(&parent.table())) =>
                {
                    format!(
                        "a struct's field is field(col({:?}), {:?})",
                        parent.table(),
                        field.name
                    )
                }
                None => did_you_mean(&field.name, &names)
                    .unwrap_or(format!("the columns are {}", names.join(", "))),
            };
            Diagnostic::new(format!("unknown column `{}`", field.flat_name())).hint(hint)
        }
        root => Diagnostic::from_text(&root.message()),
    }
}

/// An error from running a plan.
impl From<DataFusionError> for Fault {
    fn from(error: DataFusionError) -> Self {
        Self::among_causes(&error)
            .unwrap_or_else(|| Self::planning(&error, None).with_kind(FaultKind::Data))
    }
}

impl From<arrow::error::ArrowError> for Fault {
    fn from(error: arrow::error::ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<Fault> for DataFusionError {
    fn from(fault: Fault) -> Self {
        Self::External(Box::new(fault))
    }
}

impl From<FileError> for Fault {
    fn from(error: FileError) -> Self {
        Self::of_file(&error)
    }
}

impl From<KafkaError> for Fault {
    fn from(error: KafkaError) -> Self {
        Self::of(&error, error.is_passing())
    }
}

impl From<LakehouseError> for Fault {
    fn from(error: LakehouseError) -> Self {
        Self::of(&error, error.is_passing())
    }
}

/// Runs work that blocks where it holds up no query.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)?
}

/// The result of a task, or its panic as a fault.
pub(crate) fn joined<T>(result: Result<T, tokio::task::JoinError>) -> Result<T> {
    result.map_err(|error| match error.try_into_panic() {
        Ok(payload) => Fault::data(crate::panic::describe(&*payload)),
        Err(cancelled) => Fault::data(Diagnostic::new(cancelled.to_string())),
    })
}

/// For a `name` that none of `columns` has.
pub(crate) fn column_hint(name: &str, columns: &arrow::datatypes::Fields) -> String {
    let names: Vec<_> = columns
        .iter()
        .map(|column| column.name().as_str())
        .collect();
    did_you_mean(name, &names).unwrap_or_else(|| format!("the columns are {}", names.join(", ")))
}
