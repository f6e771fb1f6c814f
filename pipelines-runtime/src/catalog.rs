//! Opens the warehouse that a spec names, with its catalog's secrets.

use pipelines_core::{Diagnostic, RestCatalogSpec, Spec, secret};
use pipelines_lakehouse::{Authentication, RestCatalog, Warehouse};

use crate::error::{Fault, Result};

pub(crate) fn open_warehouse(spec: &Spec) -> Result<Warehouse> {
    let mut warehouse = Warehouse::open(&spec.root, &spec.storage)?;
    if let Some(rest) = &spec.rest_catalog {
        let authentication = authentication(rest).map_err(Fault::invalid)?;
        warehouse.catalog =
            Some(RestCatalog::new(&rest.uri, rest.warehouse.clone(), authentication)?.into());
    }
    Ok(warehouse)
}

fn authentication(rest: &RestCatalogSpec) -> Result<Authentication, Diagnostic> {
    match (&rest.token, &rest.client_id, &rest.client_secret) {
        (None, None, None) => Ok(Authentication::None),
        (Some(token), None, None) => Ok(Authentication::Token(reveal("token", token)?)),
        (None, Some(id), Some(secret)) => Ok(Authentication::Client {
            id: id.clone(),
            secret: reveal("client_secret", secret)?,
            scope: rest.scope.clone().unwrap_or("catalog".to_owned()),
            server: rest.oauth2_server_uri.clone(),
        }),
        _ => Err(
            Diagnostic::new("it is not clear how to sign in to the catalog")
                .hint("give either `token`, or `client_id` and `client_secret`"),
        ),
    }
}

fn reveal(key: &str, reference: &str) -> Result<String, Diagnostic> {
    let variable = secret::variable_in(reference).ok_or_else(|| {
        Diagnostic::new(format!(
            "the catalog's `{key}` is a secret, and cannot be written out"
        ))
        .hint(format!(
            "name an environment variable, as in `{key}: {}`",
            secret::reference("CATALOG_SECRET")
        ))
    })?;
    secret::read(variable)
}
