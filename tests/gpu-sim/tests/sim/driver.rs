//! Devices, memory and launches through the C entry points.

use gpu_sim::Counts;
use gpu_sim::Status::*;
use gpu_sim::driver::*;

use crate::gpu::*;

#[test]
fn a_launch_from_start_to_end() {
    fresh_context();
    let stream = new_stream();
    let buffer = get(|out| cuMemAllocAsync(out, 16, stream));
    assert_eq!(buffer % 256, 0);
    let module = try_load("add.u32 %r0, %t, 5; st.global.u32 [%own], %r0;").unwrap();
    let kernel = function_of(module);
    let launch = |blocks, threads| launch_grid(kernel, blocks, threads, buffer, stream);
    assert_eq!([launch(0, 1), launch(1, 257), launch(1, 2)], [InvalidValue, InvalidValue, Success]);
    assert_eq!(read(buffer + 8, stream), Ok(6));
    ok(cuModuleUnload(module));
    assert_eq!(launch(1, 2), InvalidHandle);
    ok(cuStreamSynchronize(stream));

    let Counts { launches, allocations, allocated_bytes, synchronizations, host_copies, .. } =
        take_counts();
    assert_eq!(
        [launches, allocations, allocated_bytes, synchronizations, host_copies],
        [1, 1, 16, 1, 1]
    );
    assert_eq!(take_counts(), Counts::default());
}

#[test]
fn misuse_is_refused() {
    fresh_context();
    let allocate = |size| status_of(|out| cuMemAlloc_v2(out, size));
    assert_eq!([allocate(0), allocate((8 << 30) + 1)], [InvalidValue, OutOfMemory]);
    assert_eq!(std::thread::spawn(move || allocate(1)).join().unwrap(), InvalidContext);
    assert_eq!(status_of(|out| cuDeviceGetAttribute(out, 9999, 0)), InvalidValue);

    let buffer = zeros();
    assert_eq!(cuMemsetD8Async(buffer + 1, 0, 16, LEGACY), InvalidValue);
    ok(cuMemcpyDtoDAsync_v2(buffer, buffer + 8, 8, LEGACY));
    assert_eq!(cuMemFree_v2(buffer + 8), InvalidValue);
    assert_eq!([cuMemFreeAsync(buffer, LEGACY), cuMemFree_v2(buffer)], [Success, InvalidValue]);

    let stream = new_stream();
    assert_eq!(cuEventRecord(stream, stream), InvalidHandle);
    assert_eq!([cuStreamDestroy_v2(stream), cuStreamSynchronize(stream)], [Success, InvalidHandle]);
    assert_eq!(cuStreamDestroy_v2(PER_THREAD), InvalidHandle);
}

#[test]
fn unwritten_bytes_may_be_copied_but_not_downloaded() {
    fresh_context();
    let (partial, copy) = (get(|out| cuMemAlloc_v2(out, 16)), zeros());
    ok(cuMemsetD8_v2(partial + 4, 0, 7));
    ok(cuMemcpyDtoD_v2(copy, partial + 4, 8));
    assert_eq!([read(copy, LEGACY), read(copy + 8, LEGACY)], [Ok(0); 2]);
    refused(read(copy + 4, LEGACY).unwrap_err(), LaunchFailed, "a read at offset 7");
}

#[test]
fn pinned_memory_is_freed_once() {
    fresh_context();
    let address = get(|out| cuMemHostAlloc(out, 100, 0));
    assert_eq!([cuMemFreeHost(address), cuMemFreeHost(address)], [Success, InvalidHandle]);
}

#[test]
fn a_pointer_tells_its_allocation() {
    fresh_context();
    let (buffer, device) = (zeros(), get(|out| cuCtxGetDevice(out)));
    let attribute = |attribute, address| {
        let mut value = 0u64;
        // SAFETY: no attribute is longer than 8 bytes.
        let status = unsafe { cuPointerGetAttribute((&raw mut value).cast(), attribute, address) };
        (status == Success).then_some(value)
    };
    let found = [2, 9, 11, 12].map(|number| attribute(number, buffer + 15));
    assert_eq!(found, [2, device as u64, buffer, 16].map(Some));
    assert_eq!(attribute(2, get(|out| cuMemHostAlloc(out, 8, 0)) as u64), Some(1));
    assert_eq!(attribute(2, buffer + 16), None);
    assert_eq!(get(|out| cuMemGetAddressRange_v2(out, None, buffer + 15)), buffer);
    assert_eq!(cuMemGetAddressRange_v2(None, None, buffer + 16), NotFound);
}

#[test]
fn devices_keep_to_their_own() {
    let first = fresh_context();
    let (foreign, foreign_stream, foreign_kernel) = (zeros(), new_stream(), load(INCREMENT));
    ok(launch(foreign_kernel, foreign, foreign_stream));
    let launched = record(foreign_stream);
    fresh_context();
    let (buffer, stream, kernel) = (zeros(), new_stream(), load(INCREMENT));
    assert_eq!(get(|out| cuStreamGetCtx(foreign_stream, out)), first);
    refused(launch(foreign_kernel, buffer, stream), InvalidHandle, "another context");
    refused(cuEventRecord(record(stream), foreign_stream), InvalidHandle, "different contexts");

    ok(cuStreamWaitEvent(stream, launched, 0));
    ok(cuMemcpyPeerAsync(buffer, 0, foreign, first, 4, stream));
    assert_eq!(read(buffer, stream), Ok(1));

    ok(launch(kernel, foreign, stream));
    refused(cuStreamSynchronize(stream), IllegalAddress, "uses memory of device");
    ok(cuCtxPushCurrent_v2(first));
    ok(cuCtxSynchronize());
    assert_eq!(get(|out| cuCtxPopCurrent_v2(out)), first);
    assert_eq!(cuCtxSynchronize(), IllegalAddress);
}

#[test]
fn a_small_device_without_pools() {
    alone(&[("LOOKBACK_SIM_MEMORY_BYTES", "1000"), ("LOOKBACK_SIM_ASYNC_ALLOC", "0")], || {
        fresh_context();
        assert_eq!(get(|out| cuDeviceGetAttribute(out, 115, 0)), 0);
        assert_eq!(status_of(|out| cuMemAllocAsync(out, 8, LEGACY)), NotSupported);
        let buffer = get(|out| cuMemAlloc_v2(out, 600));
        assert_eq!(status_of(|out| cuMemAlloc_v2(out, 401)), OutOfMemory);
        ok(cuMemFree_v2(buffer));
        get(|out| cuMemAlloc_v2(out, 1000));
    });
}

#[test]
fn a_mismatched_driver() {
    alone(&[("LOOKBACK_SIM_INIT_ERROR", "803")], || {
        assert_eq!(get(|out| cuDriverGetVersion(out)), 12040);
        assert_eq!(cuInit(0), SystemDriverMismatch);
        assert_eq!(status_of(|out| cuDeviceGetCount(out)), NotInitialized);
    });
}

#[test]
fn a_stub_answers_nothing() {
    alone(&[("LOOKBACK_SIM_INIT_ERROR", "34")], || {
        assert_eq!([cuInit(0), status_of(|out| cuDriverGetVersion(out))], [StubLibrary; 2]);
    });
}

#[test]
fn an_old_compiler_behind_a_new_driver() {
    alone(&[("LOOKBACK_SIM_JIT_VERSION", "12000")], || {
        fresh_context();
        assert_eq!(get(|out| cuDriverGetVersion(out)), 12040);
        assert_eq!(try_load(""), Err(UnsupportedPtxVersion));
    });
}
