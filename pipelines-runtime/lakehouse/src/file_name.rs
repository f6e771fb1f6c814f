//! Ids for new files. Each holds the version of the table that its writer started from.
//!
//! A commit succeeds only on top of that version. So once the table has moved past it, a file that
//! no snapshot names can never be named by one, however slow its writer is.

use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::Services;

const VERSION_BYTES: usize = 6;

/// The version in a file's name. `None` for a file that another program named.
pub(crate) fn base_version(name: &str) -> Option<u64> {
    let id = (0..name.len())
        .find_map(|start| Uuid::try_parse(name.get(start..start + Hyphenated::LENGTH)?).ok())?;
    let version = id.as_bytes()[..VERSION_BYTES]
        .iter()
        .fold(0, |version, byte| version << 8 | u64::from(*byte));
    (id.get_version() == Some(uuid::Version::Custom)).then_some(version)
}

pub(crate) fn new_file_id(services: &Services, base_version: u64) -> Uuid {
    let mut bytes = (services.ids)().into_bytes();
    bytes[..VERSION_BYTES].copy_from_slice(&base_version.to_be_bytes()[8 - VERSION_BYTES..]);
    uuid::Builder::from_custom_bytes(bytes).into_uuid()
}
