//! DataFusion sessions that speak Spark SQL and know the user's functions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::DataType;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ScalarUDF, Volatility, create_udf};
use datafusion::prelude::SessionConfig;
use datafusion::scalar::ScalarValue;
use pipelines_core::{Conf, Diagnostic};
use pipelines_spark_sql::Settings;

use crate::error::{Fault, Result};
use crate::memory::Memory;
use crate::plans::with_own_operators;
use crate::registry::{UserFunction, user_functions};

pub(crate) const RUN_ID: &str = "pipeline_run_id";

/// Plans hold a call to this in place of the id, so that they are the same from run to run. It is
/// not immutable, so a view that uses it is recomputed like one that reads the clock.
fn run_id_function(run_id: String) -> ScalarUDF {
    let value = ScalarValue::Utf8View(Some(run_id));
    create_udf(
        RUN_ID,
        vec![],
        DataType::Utf8View,
        Volatility::Stable,
        Arc::new(move |_| Ok(value.clone().into())),
    )
}

pub(crate) struct Sessions {
    run_id: Arc<ScalarUDF>,
    user_functions: Vec<UserFunction>,
    pub memory: Arc<Memory>,
    by_time_zone: Mutex<HashMap<String, Arc<SessionState>>>,
}

impl Sessions {
    pub fn new(run_id: &str, memory: Arc<Memory>) -> Result<Self, Diagnostic> {
        Ok(Self {
            run_id: run_id_function(run_id.to_owned()).into(),
            user_functions: user_functions()?,
            memory,
            by_time_zone: Mutex::default(),
        })
    }

    pub fn run_id(&self) -> &ScalarUDF {
        &self.run_id
    }

    pub fn get(&self, conf: &Conf) -> Result<Arc<SessionState>> {
        self.in_zone(conf.time_zone())
    }

    pub fn in_zone(&self, time_zone: &str) -> Result<Arc<SessionState>> {
        let mut sessions = self
            .by_time_zone
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(session) = sessions.get(time_zone) {
            return Ok(session.clone());
        }
        let session = Arc::new(
            self.build(time_zone)
                .map_err(|error| Fault::planning(&error, None))?,
        );
        sessions.insert(time_zone.to_owned(), session.clone());
        Ok(session)
    }

    /// A session in which the clock's functions tell the time of this call.
    pub fn start(&self, conf: &Conf) -> Result<SessionState> {
        let mut session = SessionState::clone(&*self.get(conf)?);
        session.mark_start_execution();
        Ok(session)
    }

    fn build(&self, time_zone: &str) -> datafusion::error::Result<SessionState> {
        let settings = Settings {
            time_zone: time_zone.to_owned(),
        };
        let mut config = SessionConfig::new();
        // `OrderJoins` chooses each join's sides, from better estimates.
        config.options_mut().optimizer.join_reordering = false;
        // It takes this many rows to see that a few hundred thousand groups do repeat.
        let execution = &mut config.options_mut().execution;
        execution.skip_partial_aggregation_probe_rows_threshold = 300_000;
        // Integer keys are looked up in an array in place of a hash table, up to these bounds.
        execution.perfect_hash_join_small_build_threshold = 1 << 20;
        execution.perfect_hash_join_min_key_density = 0.04;
        let builder = pipelines_spark_sql::session_builder(&settings, config)?;
        let mut session = with_own_operators(builder)
            .with_runtime_env(self.memory.clone().runtime()?)
            .build();
        session.register_udf(pipelines_files::from_json_udf(time_zone)?.into())?;
        session.register_udf(self.run_id.clone())?;
        self.user_functions
            .iter()
            .try_for_each(|function| function.register(&mut session))?;
        Ok(session)
    }

    /// Whether the function of this name may be the user's own.
    pub fn is_users(&self, name: &str) -> bool {
        self.user_functions
            .iter()
            .any(|function| function.name() == name)
            || !(pipelines_spark_sql::is_builtin(name)
                || name == RUN_ID
                || name == crate::plans::CONFORM)
    }
}
