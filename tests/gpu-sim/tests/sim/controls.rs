//! Planned failures and accounting.

use std::ffi::CStr;

use gpu_sim::Status::*;
use gpu_sim::driver::*;

use crate::gpu::*;

fn failed_call() -> Option<&'static CStr> {
    let name = lookback_sim_take_failed_call();
    // SAFETY: a name is a static C string.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
}

fn calls(prefix: &CStr) -> u64 {
    // SAFETY: it is a C string.
    unsafe { lookback_sim_calls(prefix.as_ptr()) }
}

#[test]
fn the_chosen_call_fails_and_does_nothing() {
    fresh_context();
    let (kernel, buffer, stream) = (load(INCREMENT), zeros(), new_stream());
    ok(lookback_sim_fail_call(2, OutOfMemory as u32));
    let statuses = [(); 3].map(|()| launch(kernel, buffer, stream));
    assert_eq!(statuses, [Success, OutOfMemory, Success]);
    assert_eq!([failed_call(), failed_call()], [Some(c"cuLaunchKernel"), None]);
    assert_eq!(read(buffer, stream), Ok(2));

    ok(lookback_sim_fail_call(2, Unknown as u32));
    on_another_thread(|| ok(cuStreamSynchronize(stream)));
    assert_eq!(failed_call(), None);
    ok(cuStreamSynchronize(stream));
    assert_eq!(lookback_sim_fail_call(1, 12345), InvalidValue);
}

#[test]
fn a_lost_context_stays_lost() {
    fresh_context();
    let stream = new_stream();
    ok(lookback_sim_lose_context());
    assert_eq!([cuStreamSynchronize(stream), cuStreamDestroy_v2(stream)], [IllegalAddress; 2]);
}

#[test]
fn calls_are_counted_by_name() {
    fresh_context();
    let (kernel, buffer) = (load(INCREMENT), zeros());
    take_counts();
    ok(launch(kernel, buffer, LEGACY));
    ok(cuMemcpyDtoDAsync_v2(buffer + 8, buffer, 4, LEGACY));
    assert_eq!([c"", c"cuMemcpy", c"cuLaunchKernel", c"cuMemAlloc"].map(calls), [2, 1, 1, 0]);
    assert_eq!((take_counts().launches, calls(c"")), (1, 0));
}

#[test]
fn live_objects_are_counted_for_their_maker() {
    alone(&[], || {
        fresh_context();
        let live = |every_thread| ask(|out| lookback_sim_live(out, every_thread));
        let stream = new_stream();
        let (buffer, event) = (get(|out| cuMemAllocAsync(out, 24, stream)), record(LEGACY));
        on_another_thread(|| get(|out| cuMemAlloc_v2(out, 8)));
        ok(cuStreamBeginCapture_v2(stream, 2));
        let graph = get(|out| cuStreamEndCapture(stream, out));
        let expected =
            Live { allocations: 1, bytes: 24, streams: 1, events: 1, graphs: 1, ..Live::default() };
        assert_eq!(
            [live(false), live(true)],
            [expected, Live { allocations: 2, bytes: 32, ..expected }]
        );

        on_another_thread(|| ok(cuMemFreeAsync(buffer, stream)));
        [cuEventDestroy_v2(event), cuGraphDestroy(graph), cuStreamDestroy_v2(stream)]
            .into_iter()
            .for_each(ok);
        assert_eq!(live(false), Live::default());
    });
}
