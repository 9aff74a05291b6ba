//! What every call goes through: accounting, planned failures, and checks of the context.

use std::ffi::{CStr, CString};

use super::caller::caller;
use super::settings::settings;
use super::state::state;
use crate::Status;
use crate::error::{Error, Result, bail, error, without_panics};
use crate::queue::check_context;

/// Runs a control, which is neither counted nor made to fail, and reports its error.
pub fn control(body: impl FnOnce() -> Result) -> Status {
    let Err(error) = without_panics(body) else { return Status::Success };
    if error.status != Status::NotReady {
        error.print();
    }
    caller(|caller| caller.last_report = CString::new(error.report).unwrap_or_default());
    error.status
}

/// Runs a driver call. `name` has no version suffix.
pub fn call(name: &'static CStr, body: impl FnOnce() -> Result) -> Status {
    let planned = caller(|caller| {
        *caller.calls.entry(name).or_default() += 1;
        let (successes, status) = caller.planned_failure.take()?;
        if successes > 0 {
            caller.planned_failure = Some((successes - 1, status));
            return None;
        }
        caller.failed_call = Some(name);
        Some(status)
    });
    planned.unwrap_or_else(|| {
        control(|| match settings()?.init_status {
            // The toolkit's stub answers every call so.
            status @ Status::StubLibrary => Err(Error { status, report: "a stub library".into() }),
            _ => body(),
        })
    })
}

pub fn call_initialized(name: &'static CStr, body: impl FnOnce() -> Result) -> Status {
    call(name, || {
        if !state().initialized {
            bail!(NotInitialized, "cuInit has not succeeded");
        }
        body()
    })
}

pub fn current_device() -> Result<usize> {
    let current = caller(|caller| caller.contexts.last().copied());
    let live = current.filter(|device| state().retains.get(device).is_some_and(|&count| count > 0));
    live.ok_or_else(|| error!(InvalidContext, "this thread has no live context"))
}

/// Gives `body` the device of the current context, which must not be lost.
pub fn call_in_context(name: &'static CStr, body: impl FnOnce(usize) -> Result) -> Status {
    call_initialized(name, || {
        let device = current_device()?;
        check_context(device)?;
        body(device)
    })
}

/// An output parameter. It may be null or uninitialized.
pub type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

pub fn put<T>(out: Out<T>, value: T) -> Result {
    out.ok_or_else(|| error!(InvalidValue, "a null output pointer"))?.write(value);
    Ok(())
}

pub fn put_if_wanted<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}
