//! The threads that pipelines run on.

use std::sync::LazyLock;
use std::time::Duration;
use std::{io, thread};

use pipelines_core::Diagnostic;
use pipelines_runtime::{Error, panic};
use tokio::runtime::{Builder, Runtime};

/// Plans and expressions are walked recursively. Only the pages that are touched are ever used.
pub const STACK_BYTES: usize = 64 << 20;

/// Threads for blocking work are woken in turn. If they outlived a round of a continuous run, all
/// those of its largest burst would stay, each with a heap of its own.
const IDLE_THREAD_LIFE: Duration = Duration::from_millis(100);

/// Never shut down. Waiting for it would wait for interrupted scans, and not waiting detaches threads
/// as they end, which can crash in glibc (its bug 19951).
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(IDLE_THREAD_LIFE)
        .thread_stack_size(STACK_BYTES)
        .build()
});

/// Waits for `work`, from any thread.
pub fn on_all_cores<T: Send>(
    work: impl Future<Output = Result<T, Error>> + Send,
) -> Result<T, Error> {
    let no_threads = |error: &io::Error| {
        Error::failed(Diagnostic::new(format!("cannot start threads: {error}")))
    };
    let runtime = RUNTIME.as_ref().map_err(no_threads)?;
    thread::scope(|scope| {
        let thread = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || runtime.block_on(work));
        let ended = thread.map_err(|error| no_threads(&error))?.join();
        ended.unwrap_or_else(|cause| Err(Error::failed(panic::describe(&*cause))))
    })
}
