//! `query`.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;
use pipelines_core::{DatasetName, Diagnostic, Location};

use crate::Project;
use crate::context::Context;
use crate::error::{Error, Fault, FaultKind};
use crate::execute::Executor;
use crate::plans::in_order;
use crate::resolve::{Mode, Resolver};
use crate::sources::{Binding, Input, Purpose};

impl Project {
    /// The DataFusion session that queries run in.
    pub fn session(&self) -> Result<SessionState, Error> {
        Ok(self.sessions.start(&self.spec.conf)?)
    }

    /// A read-only query over the stored tables, the pipeline's views and files.
    pub async fn query(self: &Arc<Self>, sql: &str) -> Result<DataFrame, Error> {
        let placeless = |error| {
            Error::invalid(Diagnostic {
                location: None,
                ..error
            })
        };
        let sql = self
            .spec
            .conf
            .substitute(sql, &Location::new("", 1, 1))
            .map_err(placeless)?;
        let resolver = Resolver::new(self.clone(), Mode::Run, None);
        let context = Context::of_nobody(&resolver)?;
        let plan = context
            .plan_sql(&sql, None)
            .await
            .map_err(|fault| match fault.kind {
                FaultKind::Upstream => {
                    Fault::all_invalid([resolver.view_errors(), fault.diagnostics].concat())
                }
                _ => fault,
            })?;
        if Input::any_stream_in(&plan) {
            return Err(Error::invalid(
                Diagnostic::new("only a flow can read a stream").hint("take out STREAM"),
            ));
        }
        let nobody = DatasetName::table_in("", "");
        let bound = Binding::new(self, &nobody, Purpose::Complete, None)
            .bind(&plan)
            .await?;
        let rows = match self.workers.cluster {
            Some(_) => {
                let batches = Executor::new(self, &self.spec.conf)?
                    .collect(&bound)
                    .await?;
                in_order(&batches, bound.schema())?
            }
            None => bound,
        };
        Ok(DataFrame::new(self.session()?, rows))
    }
}
