//! Turns a panic in a user's code into an error of the flow that ran it.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Mutex;

use futures::FutureExt;
use pipelines_core::{Diagnostic, Location};

/// The place of each panic so far, by its message. A panic can be caught on another thread than the
/// one it began on, and only its message travels with it.
static PLACES: Mutex<Vec<(String, Location)>> = Mutex::new(Vec::new());

/// Keeps Rust from printing panics, which are reported as errors instead.
pub fn install_hook() {
    std::panic::set_hook(Box::new(|panic| {
        if let (Some(at), Ok(mut places)) = (panic.location(), PLACES.lock()) {
            let message = message_of(panic.payload());
            places.retain(|(known, _)| known != message);
            places.push((
                message.to_owned(),
                Location::new(at.file(), at.line() as usize, at.column() as usize),
            ));
        }
    }));
}

fn message_of(payload: &dyn Any) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message")
}

pub fn describe(payload: &(dyn Any + Send)) -> Diagnostic {
    let message = message_of(payload);
    let place = |places: &Vec<(String, Location)>| {
        Some(places.iter().find(|(known, _)| known == message)?.1.clone())
    };
    let mut diagnostic = Diagnostic::new(format!("stopped by a panic: {message}"));
    diagnostic.location = PLACES.lock().ok().and_then(|places| place(&places));
    diagnostic
}

pub async fn catch<T>(work: impl Future<Output = T>) -> Result<T, Diagnostic> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .map_err(|payload| describe(&*payload))
}
