//! The threads that pipelines run on.

use pipelines_core::Diagnostic;
use pipelines_runtime::{Error, panic};

/// Plans and expressions are walked recursively. Only the pages that are touched are ever used.
pub const STACK_BYTES: usize = 64 << 20;

/// Waits for `work`, from any thread.
pub fn on_all_cores<T: Send>(
    work: impl Future<Output = Result<T, Error>> + Send,
) -> Result<T, Error> {
    let no_threads =
        |error| Error::failed(Diagnostic::new(format!("cannot start threads: {error}")));
    let run = || {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_stack_size(STACK_BYTES)
            .build();
        let runtime = runtime.map_err(no_threads)?;
        let result = runtime.block_on(work);
        // An interrupted scan may still be reading, and nothing depends on it.
        runtime.shutdown_background();
        result
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, run);
        thread
            .map_err(no_threads)?
            .join()
            .unwrap_or_else(|cause| Err(Error::failed(panic::describe(&*cause))))
    })
}
