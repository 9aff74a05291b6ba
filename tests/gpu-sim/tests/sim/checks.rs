//! Each check fires, and says where.

use gpu_sim::{Module, Status, memory};

use crate::{BODY_LINE, launch_on, ptx, run};

#[track_caller]
fn fails(body: &str, status: Status, words: &str) {
    let error = run(body, 1, 64, 0).expect_err(body);
    assert_eq!(error.status, status, "{error}");
    for part in ["kernel k", &format!("PTX line {BODY_LINE}"), words] {
        assert!(error.report.contains(part), "no `{part}` in: {error}");
    }
}

#[test]
fn unknown_ptx() {
    fails("sin.approx.f32 %r0, %r1;", Status::InvalidPtx, "unknown instruction sin");
    fails("add.sat.s32 %r0, %r1, 1;", Status::InvalidPtx, "unknown modifier .sat");
    fails("mul.f32 %r0, %r1, %r2;", Status::InvalidPtx, "unknown instruction mul.f32");
    fails("add.s32 %r0, %r1;", Status::InvalidPtx, "wrong operands");
    fails("mov.u32 %r8, 0;", Status::InvalidPtx, "unknown register %r8");
    fails("mov.u32 %r0, %tid.y;", Status::InvalidPtx, "unknown name %tid.y");
    fails(".local .b8 stack[8];", Status::InvalidPtx, ".local");
}

#[test]
fn ptx_that_is_too_new() {
    let status = |driver, capability| {
        Module::load(&ptx(""), driver, capability).err().map(|error| error.status)
    };
    assert_eq!(status(12030, 75), Some(Status::UnsupportedPtxVersion));
    assert_eq!(status(12040, 70), Some(Status::InvalidPtx));
    assert_eq!(status(13000, 90), None);
}

#[test]
fn bad_addresses() {
    for (body, words) in [
        ("ld.global.u8 %r0, [%base+2048];", "offset 2048 of 2048"),
        ("st.global.u8 [%own+-1], 0;", "offset -1 of 2048"),
        ("ld.global.u64 %d0, [%own+1544];", "thread 63"),
        ("ld.shared.u8 %r0, [s+256];", "s: thread 0: out of bounds"),
        ("ld.param.u8 %r0, [args+8];", "args: thread 0: out of bounds"),
        ("ld.shared.u8 %r0, [%base];", "in no variable"),
        ("ld.global.u8 %r0, [%d0];", "not in global memory"),
        ("st.param.u8 [args], 0;", "read-only"),
    ] {
        fails(body, Status::IllegalAddress, words);
    }
    fails("ld.global.v2.u64 {%d0, %d1}, [%own];", Status::MisalignedAddress, "thread 1");
    fails("ld.shared.u32 %r0, [s+2];", Status::MisalignedAddress, "misaligned");
}

#[test]
fn freed_memory() {
    let buffer = memory::allocate(8).unwrap();
    memory::free(buffer).unwrap();
    let error = launch_on(buffer, "ld.global.u8 %r0, [%base];", 1, 1, 0).unwrap_err();
    assert!(error.report.contains("freed"), "{error}");
    assert!(memory::free(buffer).is_err());
}

#[test]
fn races() {
    let own = "mov.u32 %r1, s; add.u32 %r1, %r1, %t; setp.eq.u32 %p0, %t, 63;";
    for (body, words) in [
        ("st.shared.u8 [s], 0;", "thread 31 writes offset 0, which another thread wrote"),
        ("st.shared.u8 [%r1], 0; ld.shared.u8 %r0, [%r1+1];", "thread 0 reads offset 1"),
        (
            "@%p0 st.shared.u32 [s], 0; bar.sync 0; ld.shared.u32 %r0, [s]; @%p0 st.shared.u8 [s+3], 0;",
            "which another thread read",
        ),
        ("st.shared.u8 [%r1], 0; bar.warp.sync -1; ld.shared.u8 %r0, [s];", "thread 32 reads"),
        ("st.volatile.shared.u8 [s], 0; ld.shared.u8 %r0, [s];", "thread 0 reads"),
        ("@!%p0 st.volatile.shared.u8 [s], 0; @%p0 st.shared.u8 [s], 0;", "thread 63 writes"),
    ] {
        fails(&format!("{own} {body}"), Status::LaunchFailed, words);
    }
    run("st.volatile.shared.u8 [s], 0; ld.volatile.shared.u8 %r0, [s];", 1, 64, 0).unwrap();
}

#[test]
fn uninitialized_shared_memory() {
    let first = "setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u16 [s], 0; bar.sync 0;";
    run(&format!("{first} ld.shared.u16 %r0, [s];"), 1, 64, 0).unwrap();
    for read in ["ld.shared.u32 %r0, [s];", "red.shared.add.u32 [s], 1;"] {
        let words = "s: thread 0: uninitialized: a read at offset 2";
        fails(&format!("{first} {read}"), Status::LaunchFailed, words);
    }
    let inherited = "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 0; @%p0 st.shared.u8 [s], 0;
        ld.shared.u8 %r0, [s];";
    assert!(run(inherited, 2, 1, 0).unwrap_err().report.contains("block 1"));
}

#[test]
fn uninitialized_global_memory() {
    let buffer = memory::allocate(64).unwrap();
    memory::write(buffer + 1, 39, |bytes| bytes.fill(0)).unwrap();
    launch_on(buffer, "st.global.u16 [%base+40], 0;", 1, 1, 0).unwrap();
    launch_on(buffer, "ld.global.u16 %r0, [%own+2];", 1, 5, 0).unwrap();
    launch_on(buffer, "ld.global.u16 %r0, [%base+40];", 1, 1, 0).unwrap();
    for read in ["ld.global.u32 %r0, [%own+8];", "red.global.add.u32 [%own+8], 1;"] {
        let report = launch_on(buffer, read, 1, 5, 0).unwrap_err().report;
        let words = format!("PTX line {BODY_LINE}: thread 4: uninitialized: a read at offset 40");
        assert!(report.contains(&words), "{report}");
    }
    let readable = |start, size| memory::read(buffer + start, size, |_| ()).is_ok();
    assert_eq!([readable(1, 41), readable(0, 41), readable(1, 42)], [true, false, false]);
}

#[test]
fn missing_lanes() {
    let split = "setp.eq.u32 %p0, %t, 3;";
    for (body, words) in [
        ("@%p0 ret; shfl.sync.up.b32 %r0, %t, 1, 0, -1;", "never arrive"),
        ("@!%p0 vote.sync.any.pred %p1, %p0, -1; bar.sync 0;", "never arrive"),
        ("vote.sync.any.pred %p1, %p0, 1;", "not in their own member mask"),
        ("@%p0 bar.red.or.pred %p1, 0, %p0; bar.sync 0;", "different barriers"),
        ("@%p0 bar.sync 0; @!%p0 bar.sync 0;", "different barriers"),
        ("@%p0 ret; bar.sync 0;", "63 threads wait at a barrier for 1"),
        ("@!%p0 bar.warp.sync -1;", "never arrive"),
    ] {
        fails(&format!("{split} {body}"), Status::LaunchFailed, words);
    }
}

#[test]
fn trap() {
    fails("setp.eq.u32 %p0, %t, 40; @%p0 trap;", Status::LaunchFailed, "thread 40: trap");
}

#[test]
fn an_endless_loop() {
    fails("spin: bra spin;", Status::LaunchTimeout, "deadlock");
}
