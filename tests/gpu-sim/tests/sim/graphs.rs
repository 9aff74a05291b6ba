//! Capture and replay.

use gpu_sim::Status::{self, *};
use gpu_sim::driver::*;

use crate::gpu::*;

const GLOBAL: u32 = 0;
const THREAD_LOCAL: u32 = 1;
const RELAXED: u32 = 2;

fn capturing(mode: u32) -> usize {
    let stream = new_stream();
    ok(cuStreamBeginCapture_v2(stream, mode));
    stream
}

fn end(stream: usize) -> Result<usize, Status> {
    let graph = attempt(|out| cuStreamEndCapture(stream, out))?;
    let executable = get(|out| cuGraphInstantiateWithFlags(out, graph, 0));
    ok(cuGraphDestroy(graph));
    Ok(executable)
}

fn status(stream: usize) -> u32 {
    get(|out| cuStreamIsCapturing(stream, out))
}

#[test]
fn captured_work_runs_once_for_each_launch() {
    fresh_context();
    let (kernel, buffer) = (load(INCREMENT), zeros());
    let stream = capturing(THREAD_LOCAL);
    ok(launch(kernel, buffer, stream));
    ok(launch(kernel, buffer, stream));
    assert_eq!(get(|out| cuStreamGetCaptureInfo(stream, out, None)), 1);
    let graph = end(stream).unwrap();
    assert_eq!((status(stream), read(buffer, stream)), (0, Ok(0)));

    let other = new_stream();
    ok(cuGraphUpload(graph, stream));
    ok(cuGraphLaunch(graph, stream));
    ok(cuGraphLaunch(graph, other));
    ok(cuGraphExecDestroy(graph));
    assert_eq!((peek(buffer), read(buffer, other)), (0, Ok(4)));
    assert_eq!(cuGraphLaunch(graph, stream), InvalidHandle);
}

#[test]
fn a_replay_may_not_touch_freed_memory() {
    fresh_context();
    let (kernel, buffer) = (load(INCREMENT), zeros());
    let stream = capturing(THREAD_LOCAL);
    ok(launch(kernel, buffer, stream));
    let graph = end(stream).unwrap();
    ok(cuMemFreeAsync(buffer, stream));
    ok(cuGraphLaunch(graph, stream));
    refused(cuStreamSynchronize(stream), IllegalAddress, "freed memory");
}

#[test]
fn forks_must_join_and_must_not_race() {
    let forked = |joins_early: bool, joins_late: bool| {
        fresh_context();
        let (kernel, buffer, side) = (load(INCREMENT), zeros(), new_stream());
        let stream = capturing(THREAD_LOCAL);
        ok(launch(kernel, buffer, stream));
        ok(join(side, stream));
        assert_eq!(status(side), 1);
        ok(launch(kernel, buffer, side));
        ok(if joins_early { join(stream, side) } else { Success });
        ok(launch(kernel, buffer, stream));
        ok(if joins_late { join(stream, side) } else { Success });
        let graph = end(stream);
        assert_eq!(status(side), 0);
        ok(cuGraphLaunch(graph?, stream));
        read(buffer, stream)
    };
    assert_eq!(forked(true, false), Ok(3));
    assert_eq!(forked(false, true), Err(LaunchFailed));
    assert_eq!(forked(false, false), Err(CaptureUnjoined));
}

#[test]
fn illegal_calls_invalidate_the_capture() {
    fresh_context();
    let (buffer, outside) = (zeros(), record(new_stream()));
    let fork = |stream| {
        let side = new_stream();
        ok(join(side, stream));
        side
    };
    let cases: [(&dyn Fn(usize) -> Status, Status); 10] = [
        (&|stream| cuStreamSynchronize(stream), CaptureUnsupported),
        (&|_| cuCtxSynchronize(), CaptureUnsupported),
        (&|stream| status_of(|out| cuMemAllocAsync(out, 8, stream)), CaptureUnsupported),
        (&|stream| cuMemFreeAsync(buffer, stream), CaptureUnsupported),
        (&|stream| read(buffer, stream).unwrap_err(), CaptureUnsupported),
        (&|stream| cuStreamWaitEvent(stream, outside, 0), CaptureIsolation),
        (&|stream| cuEventSynchronize(record(stream)), CapturedEvent),
        (&|stream| join(LEGACY, stream), CaptureImplicit),
        (&|stream| end(fork(stream)).unwrap_err(), CaptureUnmatched),
        (&|stream| join(stream, capturing(RELAXED)), CaptureMerge),
    ];
    for (call, expected) in cases {
        let stream = capturing(RELAXED);
        assert_eq!((call(stream), status(stream)), (expected, 2));
        assert_eq!(cuMemsetD8Async(buffer, 0, 4, stream), CaptureInvalidated);
        assert_eq!(end(stream), Err(CaptureInvalidated));
        assert_eq!(read(buffer, stream), Ok(0));
    }
}

#[test]
fn captures_begin_and_end_by_the_rules() {
    fresh_context();
    assert_eq!(cuStreamBeginCapture_v2(LEGACY, RELAXED), CaptureUnsupported);
    assert_eq!(end(new_stream()), Err(IllegalState));
    let (strict, relaxed) = (capturing(THREAD_LOCAL), capturing(RELAXED));
    assert_eq!(cuStreamBeginCapture_v2(strict, RELAXED), IllegalState);
    let inside = record(relaxed);
    assert_eq!(on_another_thread(|| end(strict)), Err(CaptureWrongThread));
    on_another_thread(|| end(relaxed)).unwrap();
    assert_eq!(cuStreamWaitEvent(relaxed, inside, 0), InvalidValue);

    let buffer = zeros();
    ok(cuStreamBeginCapture_v2(PER_THREAD, RELAXED));
    assert_eq!(status_of(|out| cuStreamIsCapturing(LEGACY, out)), CaptureImplicit);
    assert_eq!(status(PER_THREAD), 1);
    assert_eq!(cuMemsetD8_v2(buffer, 0, 4), CaptureImplicit);
    assert_eq!(end(PER_THREAD), Err(CaptureInvalidated));
}

#[test]
fn the_modes_say_who_may_allocate() {
    alone(&[], || {
        fresh_context();
        let allocate = || status_of(|out| cuMemAlloc_v2(out, 8));
        let in_mode = move |mut mode: u32| {
            ok(cuThreadExchangeStreamCaptureMode(Some(&mut mode)));
            let status = allocate();
            ok(cuThreadExchangeStreamCaptureMode(Some(&mut mode)));
            status
        };
        let calls: [&dyn Fn() -> Status; 5] = [
            &|| in_mode(RELAXED),
            &|| on_another_thread(|| in_mode(THREAD_LOCAL)),
            &|| on_another_thread(allocate),
            &allocate,
            &|| try_load("").err().unwrap_or(Success),
        ];
        for (mode, allowed) in [(GLOBAL, 2), (THREAD_LOCAL, 3), (RELAXED, 5)] {
            for (index, call) in calls.iter().enumerate() {
                let stream = capturing(mode);
                let expected = match index < allowed {
                    true => (Success, None),
                    false => (CaptureUnsupported, Some(CaptureInvalidated)),
                };
                assert_eq!((call(), end(stream).err()), expected, "mode {mode}, call {index}");
            }
        }
    });
}
