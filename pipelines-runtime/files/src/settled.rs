//! Lists only the files that have stopped changing, for a run that looks while they are written.

use std::collections::HashMap;
use std::time::Duration;

use crate::error::{FileError, Result};
use crate::listing::{Listing, shown};
use crate::source::FileSource;

const QUIET: Duration = Duration::from_secs(1);

impl FileSource {
    /// As [`Self::list`], but waits a moment if a file is new. One that changes meanwhile is left for
    /// later, or is an error if the reader `needs_all`.
    pub fn list_settled(&self, needs_all: bool) -> Result<Listing> {
        let mut listing = self.list()?;
        let since = (chrono::Utc::now() - QUIET).timestamp_micros();
        // An object appears whole.
        if !self.is_local()
            || listing
                .files
                .iter()
                .all(|file| file.modified_micros < since)
        {
            return Ok(listing);
        }
        std::thread::sleep(QUIET);
        let later: HashMap<_, _> = (self.list()?.files.into_iter())
            .map(|file| (file.path, file.stamp))
            .collect();
        let is_changing = |file: &mut crate::SourceFile| later.get(&file.path) != Some(&file.stamp);
        let changing: Vec<_> = listing.files.extract_if(.., is_changing).collect();
        match changing.first().filter(|_| needs_all) {
            Some(file) => Err(FileError::Changed {
                path: shown(self.base(), &listing.root.join(&file.path)),
            }),
            None => Ok(listing),
        }
    }
}
