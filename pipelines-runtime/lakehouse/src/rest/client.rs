//! Requests to an Iceberg REST catalog, with its prefix and a token that is renewed when refused.

use std::fmt;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use crate::{LakehouseError, Result};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Authentication {
    None,
    Token(String),
    /// OAuth2's client credentials. The catalog's own endpoint gives tokens, unless `server` does.
    Client {
        id: String,
        secret: String,
        scope: String,
        server: Option<String>,
    },
}

pub struct RestCatalog {
    http: Client,
    uri: Url,
    warehouse: Option<String>,
    authentication: Authentication,
    token: Mutex<Option<String>>,
    prefix: OnceCell<String>,
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "RestCatalog({})", self.uri)
    }
}

pub(crate) struct Reply {
    pub status: StatusCode,
    /// Null if it is no JSON.
    pub body: Value,
}

fn web_address(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    Url::parse(text)
        .ok()
        .filter(is_plain)
        .ok_or(LakehouseError::CatalogAddress)
}

impl RestCatalog {
    /// Sends nothing.
    pub fn new(
        uri: &str,
        warehouse: Option<String>,
        authentication: Authentication,
    ) -> Result<Self> {
        let http = Client::builder()
            .timeout(PATIENCE)
            .connect_timeout(PATIENCE / 6)
            .build();
        Ok(Self {
            http: http.map_err(|error| LakehouseError::CatalogUnavailable(error.to_string()))?,
            uri: web_address(uri)?,
            warehouse,
            authentication,
            token: Mutex::default(),
            prefix: OnceCell::new(),
        })
    }

    /// Each part is escaped, so a name stays one part whatever it holds.
    fn url(&self, prefix: &str, parts: &[&str]) -> Url {
        let base = format!(
            "{}/v1/{}",
            self.uri.path().trim_end_matches('/'),
            prefix.trim_matches('/')
        );
        let mut url = self.uri.clone();
        url.set_path(&base);
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(parts);
        }
        url
    }

    pub(crate) async fn call(
        &self,
        method: Method,
        parts: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Reply> {
        let prefix = self.prefix.get_or_try_init(|| self.fetch_prefix()).await?;
        let request = || {
            let request = self
                .http
                .request(method.clone(), self.url(prefix, parts))
                .query(query);
            body.into_iter().fold(request, RequestBuilder::json)
        };
        self.authenticated(request).await
    }

    async fn fetch_prefix(&self) -> Result<String> {
        let query = Vec::from_iter(self.warehouse.iter().map(|name| ("warehouse", name)));
        let reply = self
            .authenticated(|| self.http.get(self.url("", &["config"])).query(&query))
            .await?;
        let config = self.accepted(reply).await?;
        let prefix = ["overrides", "defaults"]
            .iter()
            .find_map(|part| config[part]["prefix"].as_str());
        Ok(prefix.unwrap_or_default().to_owned())
    }

    async fn authenticated(&self, request: impl Fn() -> RequestBuilder) -> Result<Reply> {
        let signed =
            |token: &Option<String>| token.iter().fold(request(), RequestBuilder::bearer_auth);
        let token = self.token(&None).await?;
        let reply = self.send(signed(&token)).await?;
        let has_expired = matches!(reply.status.as_u16(), 401 | 419);
        match self.authentication {
            Authentication::Client { .. } if has_expired => {
                self.send(signed(&self.token(&token).await?)).await
            }
            _ => Ok(reply),
        }
    }

    /// One that is not `refused`.
    async fn token(&self, refused: &Option<String>) -> Result<Option<String>> {
        let (id, secret, scope, server) = match &self.authentication {
            Authentication::None => return Ok(None),
            Authentication::Token(token) => return Ok(Some(token.clone())),
            Authentication::Client {
                id,
                secret,
                scope,
                server,
            } => (id, secret, scope, server),
        };
        let mut token = self.token.lock().await;
        if token.is_none() || *token == *refused {
            let url = server
                .as_deref()
                .map_or(Ok(self.url("", &["oauth", "tokens"])), web_address)?;
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", id),
                ("client_secret", secret),
                ("scope", scope),
            ];
            let reply = self.send(self.http.post(url).form(&form)).await?;
            match reply.body["access_token"].as_str() {
                Some(granted) => *token = Some(granted.to_owned()),
                None => return Err(self.failure(reply.status, "no token was granted")),
            }
        }
        Ok(token.clone())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let exchange = async {
            let response = request.send().await?;
            Ok((response.status(), response.bytes().await?))
        };
        let (status, body) = exchange.await.map_err(|error: reqwest::Error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                error.source()
            });
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            LakehouseError::CatalogUnavailable(format!("{}: {cause}", self.uri))
        })?;
        Ok(Reply {
            status,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    /// The body of a success.
    pub(crate) async fn accepted(&self, reply: Reply) -> Result<Value> {
        if reply.status.is_success() {
            return Ok(reply.body);
        }
        // A server may quote the request.
        let secret = match &self.authentication {
            Authentication::Token(token) => Some(token.clone()),
            _ => self.token.lock().await.clone(),
        };
        let message = reply.body["error"]["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let message = secret
            .iter()
            .fold(message, |message, secret| message.replace(secret, "…"));
        Err(self.failure(reply.status, &message))
    }

    fn failure(&self, status: StatusCode, message: &str) -> LakehouseError {
        let text = format!("{}: {status} {message}", self.uri);
        match status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
            true => LakehouseError::CatalogUnavailable(text),
            false => LakehouseError::CatalogRefused(text),
        }
    }
}
