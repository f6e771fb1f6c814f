//! S3 buckets, set up by the `AWS_*` variables. Sources and the warehouse share their clients.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::SpawnedReqwestConnector;
use object_store::path::Path;
use object_store::{ObjectStore, RetryConfig};
use regex::Regex;
use tokio::runtime::{Builder, Runtime};

/// Requests have threads of their own, so that a busy query cannot make them time out.
static NETWORK: LazyLock<Runtime> = LazyLock::new(|| {
    let mut threads = Builder::new_multi_thread();
    let threads = threads.thread_name("s3").enable_all().build();
    threads.expect("a process can start threads")
});

#[derive(Debug, thiserror::Error)]
pub enum S3Error {
    #[error("an S3 address is s3://bucket/folder, with no credentials and no empty or `..` parts")]
    Address,
    #[error(
        "there are no credentials for S3\nhint: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; or AWS_EC2_METADATA_DISABLED=false to use this machine's role; or AWS_SKIP_SIGNATURE=true for a public bucket"
    )]
    NoCredentials,
    #[error("the S3 endpoint is not HTTPS\nhint: set AWS_ALLOW_HTTP=true if that is meant")]
    PlainHttp,
    #[error("the S3 endpoint is no URL\nhint: write AWS_ENDPOINT_URL as https://host:port")]
    Endpoint,
    #[error("the AWS_* variables are wrong: {0}")]
    Settings(object_store::Error),
}

/// A folder or object in a bucket.
#[derive(Clone, Debug)]
pub struct Address {
    pub bucket: String,
    pub key: Path,
}

impl Address {
    /// `None` if `text` is not meant as one. Keys are taken as written, and not percent-decoded.
    pub fn parse(text: &str) -> Option<Result<Self, S3Error>> {
        let rest = text.strip_prefix("s3://").or(text.strip_prefix("s3a://"))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        let is_bucket = bucket.starts_with(char::is_alphanumeric) && bucket.chars().all(is_plain);
        let address = Path::parse(key).ok().filter(|_| is_bucket).map(|key| Self {
            bucket: bucket.to_owned(),
            key,
        });
        Some(address.ok_or(S3Error::Address))
    }

    /// The bucket's own URL.
    pub fn origin(&self) -> String {
        format!("s3://{}", self.bucket)
    }

    /// The client of the bucket. Making it sends nothing.
    pub fn store(&self) -> Result<Arc<dyn ObjectStore>, S3Error> {
        static STORES: LazyLock<Mutex<HashMap<String, Arc<dyn ObjectStore>>>> =
            LazyLock::new(Mutex::default);
        let mut stores = STORES.lock().unwrap_or_else(PoisonError::into_inner);
        if !stores.contains_key(&self.bucket) {
            stores.insert(self.bucket.clone(), connect(&self.bucket)?);
        }
        Ok(stores[&self.bucket].clone())
    }
}

fn connect(bucket: &str) -> Result<Arc<dyn ObjectStore>, S3Error> {
    let builder = AmazonS3Builder::from_env();
    check_settings(&builder)?;
    // Few, so that an outage is reported soon. A flow has tries of its own on top.
    let retries = RetryConfig {
        max_retries: 4,
        retry_timeout: Duration::from_secs(30),
        ..RetryConfig::default()
    };
    let store = builder
        .with_bucket_name(bucket)
        .with_retry(retries)
        .with_http_connector(SpawnedReqwestConnector::new(NETWORK.handle().clone()))
        .build();
    Ok(Arc::new(store.map_err(S3Error::Settings)?))
}

fn check_settings(builder: &AmazonS3Builder) -> Result<(), S3Error> {
    let value = |key| builder.get_config_value(&key);
    let has = |key| value(key).is_some();
    let is = |variable, wanted| {
        std::env::var(variable).is_ok_and(|value: String| value.eq_ignore_ascii_case(wanted))
    };
    match value(Key::S3Endpoint).or(value(Key::Endpoint)) {
        Some(url) if url.starts_with("http://") && !is("AWS_ALLOW_HTTP", "true") => {
            return Err(S3Error::PlainHttp);
        }
        Some(url) if !url.starts_with("http") || url.contains(['@', ' ']) => {
            return Err(S3Error::Endpoint);
        }
        _ => {}
    }
    // Without one of these, the client would ask the cloud's metadata address.
    let has_credentials = has(Key::AccessKeyId)
        || has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile)
        || is("AWS_SKIP_SIGNATURE", "true")
        || is("AWS_EC2_METADATA_DISABLED", "false");
    has_credentials.then_some(()).ok_or(S3Error::NoCredentials)
}

/// Waits for a request, on a thread that runs no async tasks.
pub fn block_on<T>(request: impl Future<Output = T>) -> T {
    NETWORK.block_on(request)
}

/// `message` with S3's reply cut to its code. The rest can repeat the request, session token and all.
pub fn without_reply(message: &str) -> Cow<'_, str> {
    static REPLY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)(<\?xml.*?\?>\s*)?<Error.*?<Code>(?<code>.*?)</Code>.*</Error\w*>\s*")
            .expect("the pattern is valid")
    });
    REPLY.replace(message, "$code")
}
