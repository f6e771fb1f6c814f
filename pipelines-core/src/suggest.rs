//! Hints for misspelt names.

/// A hint that names the candidate closest to `name`, if any is close enough to be a typo.
pub fn did_you_mean<S: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<String> {
    let name = name.to_lowercase();
    let most_edits = (name.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .map(|candidate| {
            let edits = strsim::osa_distance(&name, &candidate.as_ref().to_lowercase());
            (edits, candidate)
        })
        .filter(|(edits, _)| *edits <= most_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| format!("did you mean `{}`?", candidate.as_ref()))
}
