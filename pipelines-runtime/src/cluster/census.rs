//! Who is in a cluster. Ballista's own protocol does not say, so the scheduler serves this beside it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use pipelines_core::Diagnostic;
use reqwest::{Client, Url};
use serde::{Deserialize, Serialize};
use tonic::transport::Endpoint;

use crate::error::{Fault, FaultKind, Result};
use crate::registry::binary_hash;

pub(super) const ROUTE: &str = "/pipelines/census";
/// How long a scheduler may take over any answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Census {
    pub build: String,
    /// How many tasks each executor runs at once, by its id.
    pub slots: BTreeMap<String, usize>,
}

pub(super) async fn this_build() -> Result<String> {
    Ok(format!("{:032x}", binary_hash().await?))
}

pub(super) fn other_build(who: impl fmt::Display) -> Fault {
    let diagnostic = Diagnostic::new(format!("{who} was built from other code than this program"));
    Fault::data(
        diagnostic.hint("start the scheduler, the executors and the run from copies of one binary"),
    )
}

#[derive(Clone)]
pub(super) struct Scheduler {
    pub url: Url,
    pub endpoint: Endpoint,
    client: Client,
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "the scheduler at {}",
            self.url.origin().ascii_serialization()
        )
    }
}

impl Scheduler {
    /// Reaches nothing.
    pub fn at(url: &str) -> Result<Self> {
        let open = || {
            let url = Url::parse(url).ok().filter(|url| url.scheme() == "http")?;
            let origin = url.origin().ascii_serialization();
            (format!("{origin}/") == url.as_str()).then_some(())?;
            let client = Client::builder()
                .http2_prior_knowledge()
                .no_proxy()
                .timeout(PATIENCE);
            let endpoint = Endpoint::from_shared(origin).ok()?;
            Some(Self {
                url,
                endpoint: endpoint.connect_timeout(PATIENCE).tcp_nodelay(true),
                client: client.tls_built_in_root_certs(false).build().ok()?,
            })
        };
        let wrong = || Diagnostic::new("a scheduler's address is written as http://host:port");
        open().ok_or_else(|| Fault::invalid(wrong()))
    }

    /// Fails if it runs another build.
    pub async fn census(&self) -> Result<Census> {
        let mut url = self.url.clone();
        url.set_path(ROUTE);
        let ask = async {
            self.client
                .get(url)
                .send()
                .await?
                .error_for_status()?
                .json()
                .await
        };
        let census: Census = ask.await.map_err(|error| self.unreachable(&error))?;
        match census.build == this_build().await? {
            true => Ok(census),
            false => Err(other_build(self)),
        }
    }

    pub fn unreachable(&self, error: &dyn std::error::Error) -> Fault {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        let diagnostic = Diagnostic::new(format!("cannot reach {self}: {}", root.unwrap_or(error)));
        Fault::new(
            FaultKind::Passing,
            diagnostic.hint("start it with `pipelines cluster scheduler`, or run without --remote"),
        )
    }
}
