//! Finds a project's own files.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use walkdir::WalkDir;

pub(crate) fn matching_files(
    start: &Path,
    pattern: &str,
    extensions: &[&str],
) -> Result<Vec<PathBuf>, Box<dyn std::error::Error>> {
    let glob = GlobBuilder::new(pattern)
        .literal_separator(true)
        .build()?
        .compile_matcher();
    // Editors keep backups and lock files under hidden names.
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let (walk, mut files) = (
        WalkDir::new(start).follow_links(true).sort_by_file_name(),
        Vec::new(),
    );
    for entry in walk.into_iter().filter_entry(is_visible) {
        let path = entry?.into_path();
        let extension = path.extension().unwrap_or_default();
        let is_wanted = extensions
            .iter()
            .any(|wanted| extension.eq_ignore_ascii_case(wanted));
        if is_wanted && path.is_file() && glob.is_match(path.strip_prefix(start)?) {
            files.push(path.canonicalize()?);
        }
    }
    Ok(files)
}
