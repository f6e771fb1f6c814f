//! Turns a file, folder or glob into the files that are ready to be read.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use percent_encoding::percent_decode_str;
use pipelines_s3::Address;

use crate::error::{FileError, Result};
use crate::options::Options;
use crate::store::{self, Entry, SourceFile};

const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Clone, Debug)]
pub struct Listing {
    /// The folder itself, a file's parent, or the folders before a glob's first wildcard.
    pub root: PathBuf,
    /// Sorted by path.
    pub files: Vec<SourceFile>,
}

/// The absolute form of a path as the user wrote it.
pub fn resolve(base: &Path, path: &str) -> Result<PathBuf> {
    let invalid = |reason: &str| FileError::InvalidPath {
        path: path.to_owned(),
        reason: reason.to_owned(),
    };
    if let Some(address) = Address::parse(path) {
        // The rest of the URL may hold credentials.
        let address = address.map_err(|error| FileError::InvalidPath {
            path: "s3://…".to_owned(),
            reason: error.to_string(),
        })?;
        return Ok(format!("{}/{}", address.origin(), address.key)
            .trim_end_matches('/')
            .into());
    }
    let local = match path.split_once(":/") {
        Some(("file", _)) => percent_decode_str(&path["file:".len()..]).decode_utf8_lossy(),
        Some((scheme, rest)) if rest.starts_with('/') && !scheme.contains('/') => {
            return Err(invalid("only local paths, file:// and s3:// can be read"));
        }
        _ if path.is_empty() => return Err(invalid("the path is empty")),
        _ => path.into(),
    };
    let absolute =
        std::path::absolute(base.join(&*local)).map_err(|error| invalid(&error.to_string()))?;
    Ok(absolute.components().collect())
}

/// `path` as a user in the folder `base` would write it.
pub fn shown(base: &Path, path: &Path) -> String {
    path.strip_prefix(base)
        .unwrap_or(path)
        .display()
        .to_string()
}

pub fn list(base: &Path, path: &Path, options: &Options) -> Result<Listing> {
    let failed = |path: &Path, cause| FileError::Io {
        path: shown(base, path),
        cause,
    };
    let not_found = || FileError::NotFound {
        path: shown(base, path),
    };
    // What exists is taken literally, so a folder may have brackets in its name.
    let mut root = path;
    loop {
        match store::look_up(root).map_err(|cause| failed(root, cause))? {
            Some(Entry::Folder) => break,
            Some(Entry::File(file)) if root == path => {
                let files = (file.size > 0).then_some(file).into_iter().collect();
                return Ok(Listing {
                    root: path.parent().unwrap_or(path).to_owned(),
                    files,
                });
            }
            _ => root = root.parent().ok_or_else(not_found)?,
        }
    }
    let rest = shown(root, path);
    let pattern = match rest.split('/').next() {
        Some("") => None,
        Some(first) if first.contains(GLOB_MARKS) => Some(Pattern::new(&rest)?),
        _ => return Err(not_found()),
    };
    let keep = |path: &str, is_folder: bool| {
        let name = file_name(path);
        let admitted = match is_folder {
            true => name.contains('=') || pattern.is_some() || !options.top_folder_only,
            false => options
                .name_filter
                .as_ref()
                .is_none_or(|filter| filter.is_match(name)),
        };
        admitted
            && is_ordinary(name, is_folder)
            && pattern
                .as_ref()
                .is_none_or(|pattern| pattern.admits(path, is_folder))
    };
    let mut files = store::walk(root, keep).map_err(|(path, cause)| failed(&path, cause))?;
    if files.is_empty() && pattern.is_some() && !rest.contains(['*', '?']) {
        return Err(not_found());
    }
    files.retain(|file| file.size > 0);
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(Listing {
        root: root.to_owned(),
        files,
    })
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The columns that a file's `key=value` folders give it.
pub fn folder_values(path: &str) -> impl Iterator<Item = (String, Option<String>)> {
    let decode = |text: &str| {
        percent_decode_str(text)
            .decode_utf8()
            .unwrap_or(text.into())
            .into_owned()
    };
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
    let pairs = folders
        .split('/')
        .filter_map(|folder| folder.split_once('='));
    pairs
        .filter(|(key, _)| !key.is_empty())
        .map(move |(key, value)| {
            let is_null = matches!(value, "" | "__HIVE_DEFAULT_PARTITION__");
            (decode(key), (!is_null).then(|| decode(value)))
        })
}

fn is_ordinary(name: &str, is_folder: bool) -> bool {
    let is_temporary = name.rsplit_once('.').is_some_and(|(_, extension)| {
        ["tmp", "part", "crdownload"]
            .iter()
            .any(|temporary| extension.eq_ignore_ascii_case(temporary))
    });
    let is_column = is_folder && name.contains('=');
    !name.starts_with('.') && (is_column || !(name.starts_with('_') || is_temporary))
}

/// A glob. It takes the files that it matches, and all that is in the folders that it matches.
struct Pattern {
    matcher: GlobMatcher,
    /// How many folders down a match can be. `None` if at any depth.
    depth: Option<usize>,
}

impl Pattern {
    fn new(text: &str) -> Result<Self> {
        let glob = GlobBuilder::new(text)
            .literal_separator(true)
            .empty_alternates(true)
            .build();
        let glob = glob.map_err(|error| FileError::InvalidPath {
            path: text.to_owned(),
            reason: error.kind().to_string(),
        })?;
        let depth = (!text.contains("**")).then(|| text.matches('/').count());
        Ok(Self {
            matcher: glob.compile_matcher(),
            depth,
        })
    }

    fn admits(&self, path: &str, is_folder: bool) -> bool {
        let above_matches = is_folder
            && self
                .depth
                .is_none_or(|depth| path.matches('/').count() < depth);
        let mut ends = path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([path.len()]);
        above_matches || ends.any(|end| self.matcher.is_match(&path[..end]))
    }
}
