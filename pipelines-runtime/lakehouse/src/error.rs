//! What can go wrong with a table.

use datafusion::error::DataFusionError;

pub type Result<T, E = LakehouseError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum LakehouseError {
    #[error("the warehouse could not be read or written: {0}")]
    Store(#[from] object_store::Error),
    #[error("{path} is damaged: {cause}\nhint: put the file back from a backup")]
    Damaged { path: String, cause: String },
    #[error(
        "`{storage}` cannot be a warehouse: {cause}\nhint: set `storage` to a folder's path, or to a file:// or s3:// URL"
    )]
    InvalidStorage { storage: String, cause: String },
    #[error(transparent)]
    S3(#[from] pipelines_s3::S3Error),
    #[error(
        "the store does not honour `If-None-Match`, so commits that race could be lost\nhint: keep the warehouse in one that does"
    )]
    NoConditionalPut,
    #[error("a catalog's address is an https:// or http:// URL with no credentials in it")]
    CatalogAddress,
    #[error("cannot reach the catalog at {0}")]
    CatalogUnavailable(String),
    #[error(
        "the catalog refused, at {0}\nhint: check `rest_catalog` in the spec, and what its credentials may do"
    )]
    CatalogRefused(String),
    #[error(
        "the catalog did not keep the table's id, location, columns or partitioning as they were sent\nhint: use another catalog, or none"
    )]
    CatalogDiffers,
    #[error(
        "an executor wrote {0}, but it is not there when seen from here\nhint: every machine must have the same warehouse, as a folder mounted at one path or on S3"
    )]
    NotShared(String),
    /// Of a [`crate::Crew`].
    #[error("{message}")]
    Elsewhere { message: String, is_passing: bool },
    #[error("the table uses {0}, which cannot be read here")]
    Unsupported(String),
    #[error(
        "the column `{column}` has the type {data_type}, which a table cannot hold\nhint: CAST it to another type"
    )]
    UnstorableType { column: String, data_type: String },
    #[error(
        "the column `{0}` is NOT NULL, but a row has no value for it\nhint: drop such rows with an expectation, or fill them with coalesce"
    )]
    NullInRequiredColumn(String),
    #[error(
        "{0} has no partition, since truncating it gives a number too low for its type\nhint: drop such rows with an expectation, or CAST the column to a wider type"
    )]
    TruncatedOutOfRange(i64),
    #[error("cannot {action} by `{column}`: {cause}")]
    InvalidLayout {
        action: &'static str,
        column: String,
        cause: String,
    },
    #[error("the table property `{key}` cannot be `{value}`\nhint: use {expected}")]
    InvalidProperty {
        key: &'static str,
        value: String,
        expected: &'static str,
    },
    #[error("{}", .0.message())]
    Iceberg(#[from] iceberg::Error),
    #[error(transparent)]
    Parquet(parquet::errors::ParquetError),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Query(DataFusionError),
}

impl LakehouseError {
    /// Whether trying again may help.
    pub fn is_passing(&self) -> bool {
        use object_store::Error::{PermissionDenied, Unauthenticated};
        matches!(
            self,
            Self::CatalogUnavailable(_)
                | Self::Elsewhere {
                    is_passing: true,
                    ..
                }
        ) || matches!(self, Self::Store(cause) if !matches!(cause, PermissionDenied { .. } | Unauthenticated { .. }))
    }

    pub(crate) fn damaged(path: impl ToString, cause: impl ToString) -> Self {
        Self::Damaged {
            path: path.to_string(),
            cause: cause.to_string(),
        }
    }
}

impl From<parquet::errors::ParquetError> for LakehouseError {
    fn from(error: parquet::errors::ParquetError) -> Self {
        use parquet::errors::ParquetError::External;
        match error {
            External(cause) => match cause.downcast::<object_store::Error>() {
                Ok(store) => Self::Store(*store),
                // The writer reaches the store through `AsyncWrite`.
                Err(source) if source.is::<std::io::Error>() => {
                    Self::Store(object_store::Error::Generic {
                        store: "write",
                        source,
                    })
                }
                Err(other) => Self::Parquet(External(other)),
            },
            other => Self::Parquet(other),
        }
    }
}

impl From<DataFusionError> for LakehouseError {
    fn from(error: DataFusionError) -> Self {
        match error {
            DataFusionError::External(cause) => match cause.downcast() {
                Ok(ours) => *ours,
                Err(other) => Self::Query(DataFusionError::External(other)),
            },
            other => Self::Query(other),
        }
    }
}

impl From<LakehouseError> for DataFusionError {
    fn from(error: LakehouseError) -> Self {
        Self::External(Box::new(error))
    }
}
