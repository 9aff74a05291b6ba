//! Work runs late, and a missing wait is reported.

use gpu_sim::Status::{self, *};
use gpu_sim::driver::*;

use crate::BODY_LINE;
use crate::gpu::*;

#[test]
fn work_runs_only_when_waited_for() {
    fresh_context();
    let (kernel, buffer, stream) = (load(INCREMENT), zeros(), new_stream());
    ok(launch(kernel, buffer, stream));
    let event = record(stream);
    ok(launch(kernel, buffer, stream));
    ok(launch(kernel, buffer, stream));
    ok(cuStreamSynchronize(new_stream()));
    ok(cuStreamSynchronize(LEGACY));
    assert_eq!(peek(buffer), 0);
    assert_eq!([cuEventQuery(event), cuEventQuery(event)], [NotReady, Success]);
    assert_eq!((peek(buffer), cuStreamQuery(stream)), (1, NotReady));
    ok(cuCtxSynchronize());
    assert_eq!(peek(buffer), 3);
}

#[test]
fn a_full_queue_and_a_destroyed_stream_run_their_work() {
    fresh_context();
    let (kernel, buffer, stream) = (load(INCREMENT), zeros(), new_stream());
    (0..3000).for_each(|_| ok(launch(kernel, buffer, stream)));
    assert_eq!(peek(buffer), 3000 - 1023);
    ok(cuStreamDestroy_v2(stream));
    assert_eq!(peek(buffer), 3000);
}

/// Increments a word on two streams with `between` in between, and waits for the second first.
fn twice(streams: fn() -> [usize; 2], between: fn(usize, usize) -> Status) -> Status {
    fresh_context();
    let (kernel, buffer, [first, second]) = (load(INCREMENT), zeros(), streams());
    ok(launch(kernel, buffer, first));
    ok(between(first, second));
    ok(launch(kernel, buffer, second));
    ok(cuStreamSynchronize(second));
    cuStreamSynchronize(first)
}

#[test]
fn streams_race_unless_something_orders_them() {
    let (separate, nothing) = (|| [new_stream(), new_stream()], |_, _| Success);
    let race = format!("race between streams: kernel k reads bytes 0..4 from PTX line {BODY_LINE}");
    refused(twice(separate, nothing), LaunchFailed, &race);
    refused(twice(separate, join), LaunchFailed, &race);
    ok(twice(separate, |first, second| join(second, first)));
    ok(twice(separate, |first, _| cuStreamSynchronize(first)));
    ok(twice(separate, |first, _| cuEventSynchronize(record(first))));

    ok(twice(|| [blocking_stream(), LEGACY], nothing));
    ok(twice(|| [LEGACY, PER_THREAD], nothing));
    refused(twice(|| [new_stream(), LEGACY], nothing), LaunchFailed, &race);
    refused(twice(|| [blocking_stream(), PER_THREAD], nothing), LaunchFailed, &race);
}

#[test]
fn a_race_is_reported_even_if_the_order_happens_to_be_right() {
    fresh_context();
    let (buffer, first, second) = (zeros(), new_stream(), new_stream());
    ok(cuMemsetD8Async(buffer, 1, 8, first));
    ok(cuMemsetD8Async(buffer + 8, 2, 8, second));
    ok(cuCtxSynchronize());
    ok(cuMemsetD8Async(buffer, 1, 9, first));
    ok(cuMemsetD8Async(buffer + 8, 2, 8, second));
    ok(cuStreamSynchronize(first));
    refused(cuStreamSynchronize(second), LaunchFailed, "a memset writes bytes 8..16");
}

#[test]
fn each_thread_has_its_own_default_stream() {
    fresh_context();
    let (kernel, buffer) = (load(INCREMENT), zeros());
    ok(launch(kernel, buffer, PER_THREAD));
    assert_eq!(on_another_thread(|| read(buffer, PER_THREAD)), Ok(0));
    refused(cuStreamSynchronize(PER_THREAD), LaunchFailed, "a download reads");
}

#[test]
fn memory_lives_in_its_streams_order() {
    let used_between = |before: fn(usize, usize) -> Status, after: fn(usize, usize) -> Status| {
        fresh_context();
        let (owner, user) = (new_stream(), new_stream());
        let buffer = get(|out| cuMemAllocAsync(out, 16, owner));
        ok(before(user, owner));
        ok(cuMemsetD8Async(buffer, 0, 16, user));
        ok(after(owner, user));
        ok(cuMemFreeAsync(buffer, owner));
        [owner, user]
    };
    let nothing = |_, _| Success;
    used_between(join, join).into_iter().for_each(|stream| ok(cuStreamSynchronize(stream)));

    let [_, user] = used_between(nothing, join);
    refused(cuStreamSynchronize(user), IllegalAddress, "before its stream has allocated it");

    let [owner, user] = used_between(join, nothing);
    ok(cuStreamSynchronize(owner));
    refused(cuStreamSynchronize(user), IllegalAddress, "freed memory");

    let [owner, user] = used_between(join, nothing);
    ok(cuStreamSynchronize(user));
    refused(cuStreamSynchronize(owner), LaunchFailed, "the free writes");
}

#[test]
fn a_fault_surfaces_at_the_next_wait_and_stays() {
    fresh_context();
    let (kernel, buffer, stream) = (load(INCREMENT), zeros(), new_stream());
    ok(launch(kernel, buffer + 16, stream));
    ok(launch(kernel, buffer, stream));
    refused(cuStreamSynchronize(stream), IllegalAddress, "out of bounds");
    assert_eq!(peek(buffer), 0);
    assert_eq!(on_another_thread(|| status_of(|out| cuMemAlloc_v2(out, 8))), IllegalAddress);
}

#[test]
fn host_copies_are_as_late_as_their_memory_allows() {
    fresh_context();
    let (buffer, stream) = (zeros(), new_stream());
    let mut pageable = 0u32;
    let pageable = &raw mut pageable;
    let pinned = get(|out| cuMemHostAlloc(out, 4, 0)) as *mut u32;
    // SAFETY: both words have 4 bytes and outlive the waits, and the driver guards the pinned one.
    unsafe {
        // Returns the word before the wait, and after it.
        let round_trip = |word: *mut u32| {
            word.write(1);
            ok(cuMemcpyHtoDAsync_v2(buffer, word.cast(), 4, stream));
            word.write(2);
            ok(cuMemcpyDtoHAsync_v2(word.cast(), buffer, 4, stream));
            let early = word.replace(3);
            ok(cuStreamSynchronize(stream));
            (early, peek(buffer))
        };
        assert_eq!([round_trip(pageable), round_trip(pinned)], [(1, 1), (2, 3)]);
        lookback_sim_set_late_pageable_copies(true);
        assert_eq!(round_trip(pageable), (2, 3));
        ok(cuMemsetD8_v2(buffer, 1, 4));
        ok(cuMemcpyDtoH_v2(pageable.cast(), buffer, 4));
        assert_eq!(pageable.read(), 0x0101_0101);

        ok(cuMemcpyDtoHAsync_v2(pinned.cast(), buffer, 4, stream));
        ok(cuMemFreeHost(pinned as usize));
        refused(cuStreamSynchronize(stream), IllegalAddress, "freed host memory");
    }
}

#[test]
fn only_events_that_have_happened_have_a_time_between_them() {
    fresh_context();
    let (start, end) = (record(LEGACY), get(|out| cuEventCreate(out, 0)));
    let elapsed = || attempt(|out| cuEventElapsedTime(out, start, end));
    assert_eq!(elapsed(), Err(InvalidHandle));
    ok(cuEventSynchronize(start));
    std::thread::sleep(std::time::Duration::from_millis(2));
    ok(cuEventRecord(end, LEGACY));
    assert_eq!(elapsed(), Err(NotReady));
    ok(cuEventSynchronize(end));
    assert!(elapsed().unwrap() >= 2.0);
}

#[test]
fn threads_share_a_stream() {
    let context = fresh_context();
    let (kernel, buffer, stream) = (load(INCREMENT), zeros(), new_stream());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                ok(cuCtxSetCurrent(context));
                for _ in 0..200 {
                    ok(launch(kernel, buffer, stream));
                    ok(cuStreamSynchronize(stream));
                }
                assert_eq!(take_counts().launches, 200);
            });
        }
    });
    assert_eq!(peek(buffer), 800);
}
