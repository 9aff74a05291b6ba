//! Shorthand for driver calls.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::process::Command;
use std::ptr::null;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};

use gpu_sim::Counts;
use gpu_sim::Status::{self, Success};
use gpu_sim::driver::*;

use crate::ptx;

pub const LEGACY: usize = 0;
pub const PER_THREAD: usize = 2;
/// Adds 1 to the first word.
pub const INCREMENT: &str =
    "ld.global.u32 %r0, [%base]; add.u32 %r0, %r0, 1; st.global.u32 [%base], %r0;";

const CHILD: &str = "LOOKBACK_SIM_TEST_CHILD";

#[track_caller]
pub fn ok(status: Status) {
    assert_eq!(status, Success, "{}", last_report());
}

#[track_caller]
pub fn refused(status: Status, expected: Status, words: &str) {
    let report = last_report();
    assert_eq!(status, expected, "{report}");
    assert!(report.contains(words), "no `{words}` in: {report}");
}

fn last_report() -> String {
    // SAFETY: the report is a C string, and is copied before another call is made.
    unsafe { CStr::from_ptr(lookback_sim_last_report()) }.to_string_lossy().into_owned()
}

/// Makes a call that has one output.
pub fn attempt<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> Status) -> Result<T, Status> {
    let mut value = MaybeUninit::uninit();
    match call(Some(&mut value)) {
        // SAFETY: a call that succeeds writes its output.
        Success => Ok(unsafe { value.assume_init() }),
        status => Err(status),
    }
}

#[track_caller]
pub fn get<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> Status) -> T {
    attempt(call).map_err(|status| (status, last_report())).unwrap()
}

pub fn status_of<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> Status) -> Status {
    attempt(call).err().unwrap_or(Success)
}

/// Runs `test`, which is all of a test's body, in a process of its own with these variables.
pub fn alone<T: FnOnce()>(variables: &[(&str, &str)], test: T) {
    if std::env::var_os(CHILD).is_some() {
        return test();
    }
    let path = std::any::type_name::<T>();
    let name = path.trim_start_matches("sim::").trim_end_matches("::{{closure}}");
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", name]).env(CHILD, "1").envs(variables.iter().copied());
    let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
}

/// Makes current a context that no other test uses, since a fault ruins it for good.
pub fn fresh_context() -> usize {
    static DEVICES: Once = Once::new();
    static NEXT: AtomicI32 = AtomicI32::new(0);
    // SAFETY: only Rust code reads the environment in these tests, and it takes a lock.
    DEVICES.call_once(|| unsafe { std::env::set_var("LOOKBACK_SIM_DEVICES", "1000") });
    ok(cuInit(0));
    let context = get(|out| cuDevicePrimaryCtxRetain(out, NEXT.fetch_add(1, Ordering::Relaxed)));
    ok(cuCtxSetCurrent(context));
    context
}

pub fn on_another_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let context = get(|out| cuCtxGetCurrent(out));
    let entered = || {
        ok(cuCtxSetCurrent(context));
        work()
    };
    std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
}

pub fn new_stream() -> usize {
    get(|out| cuStreamCreate(out, 1))
}

pub fn blocking_stream() -> usize {
    get(|out| cuStreamCreate(out, 0))
}

pub fn record(stream: usize) -> usize {
    let event = get(|out| cuEventCreate(out, 0));
    ok(cuEventRecord(event, stream));
    event
}

/// Makes `stream` wait for what `other` holds.
pub fn join(stream: usize, other: usize) -> Status {
    cuStreamWaitEvent(stream, record(other), 0)
}

/// 16 zero bytes, ready for any stream.
pub fn zeros() -> u64 {
    let (buffer, stream) = (get(|out| cuMemAlloc_v2(out, 16)), new_stream());
    ok(cuMemsetD8Async(buffer, 0, 16, stream));
    ok(cuStreamSynchronize(stream));
    buffer
}

/// The first word, once `stream` has got there.
pub fn read(buffer: u64, stream: usize) -> Result<u32, Status> {
    // SAFETY: the word has 4 bytes, and a download to pageable memory waits.
    attempt(|word| unsafe {
        cuMemcpyDtoHAsync_v2(word.unwrap().as_mut_ptr() as *mut u8, buffer, 4, stream)
    })
}

/// The first word as it is now, behind the driver's back.
pub fn peek(buffer: u64) -> u32 {
    gpu_sim::memory::read(buffer, 4, |bytes| u32::from_le_bytes(bytes.try_into().unwrap())).unwrap()
}

pub fn try_load(body: &str) -> Result<usize, Status> {
    let text = CString::new(ptx(body)).unwrap();
    // SAFETY: it is a C string.
    attempt(|out| unsafe { cuModuleLoadData(out, text.as_ptr()) })
}

pub fn function_of(module: usize) -> usize {
    // SAFETY: it is a C string.
    get(|out| unsafe { cuModuleGetFunction(out, module, c"k".as_ptr()) })
}

pub fn load(body: &str) -> usize {
    function_of(try_load(body).unwrap())
}

pub fn launch_grid(kernel: usize, blocks: u32, threads: u32, buffer: u64, stream: usize) -> Status {
    let params = [(&raw const buffer).cast::<u8>()];
    // SAFETY: the kernel takes one pointer.
    unsafe {
        cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, params.as_ptr(), null())
    }
}

pub fn launch(kernel: usize, buffer: u64, stream: usize) -> Status {
    launch_grid(kernel, 1, 1, buffer, stream)
}

/// Calls a control that has one output.
pub fn ask<T>(control: impl FnOnce(Option<&mut MaybeUninit<T>>)) -> T {
    get(|out| {
        control(out);
        Success
    })
}

pub fn take_counts() -> Counts {
    ask(|out| lookback_sim_take_counts(out))
}
