//! Gives errors a place in the SQL text, and a suggestion where there is one.

use datafusion::common::{DataFusionError, Diagnostic, Location, Result, Span};
use pipelines_core::syntax::SyntaxError;

/// Marks an error as being about `span`, unless it has a narrower place already.
pub(crate) trait Locate {
    fn at(self, span: sqlparser::tokenizer::Span) -> Self;
}

impl<T> Locate for Result<T> {
    fn at(self, span: sqlparser::tokenizer::Span) -> Self {
        self.map_err(|error| match Span::try_from_sqlparser_span(span) {
            Some(span) if !matches!(error, DataFusionError::Diagnostic(..)) => located(error, span),
            _ => error,
        })
    }
}

fn located(error: DataFusionError, span: Span) -> DataFusionError {
    let text = error.find_root().message().into_owned();
    let mut parts = text.split("\nhint: ");
    let mut diagnostic = Diagnostic::new_error(parts.next().unwrap_or_default(), Some(span));
    parts.for_each(|hint| diagnostic.add_help(hint, None));
    error.with_diagnostic(diagnostic)
}

pub(crate) fn syntax_error(error: SyntaxError) -> DataFusionError {
    let place = |column| Location {
        line: error.line,
        column,
    };
    let span = Span::new(place(error.column), place(error.column + 1));
    located(DataFusionError::Plan(error.message), span)
}

/// A hint line naming the candidate that `name` is probably a slip for, or nothing.
pub(crate) fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let distance = |candidate: &str| strsim::damerau_levenshtein(&name, &candidate.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (distance(candidate), candidate))
        .filter(|(distance, _)| *distance <= name.len().div_ceil(3))
        .min()
        .map(|(_, candidate)| format!("\nhint: did you mean `{candidate}`?"))
        .unwrap_or_default()
}
