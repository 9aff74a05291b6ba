//! Global accesses race unless the memory model orders them, whatever the schedule.

use gpu_sim::Status;

use crate::{BODY_LINE, run};

/// Each block draws a ticket, `%r7`, which `%p3` says is 0.
const TICKET: &str = "setp.eq.u32 %p2, %t, 0; @%p2 atom.global.add.u32 %r7, [%base+2040], 1;
    @%p2 st.shared.u32 [s], %r7; bar.sync 0; ld.shared.u32 %r7, [s]; setp.eq.u32 %p3, %r7, 0;";

#[track_caller]
fn ordered(body: &str, blocks: u32, threads: u32) {
    for schedule in 0..13 {
        run(body, blocks, threads, schedule).expect(body);
    }
}

#[track_caller]
fn races(body: &str, blocks: u32, threads: u32) -> String {
    let report = |schedule| {
        let error = run(body, blocks, threads, schedule).expect_err(body);
        assert_eq!(error.status, Status::LaunchFailed, "{error}");
        assert!(error.report.contains("global race"), "{error}");
        error.report
    };
    (0..13).rev().map(report).fold(String::new(), |_, in_order| in_order)
}

#[test]
fn a_report_names_both_accesses() {
    let body = "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 0; @%p0 ld.global.u64 %d0, [%base+8];
        @!%p0 st.global.u8 [%base+11], 1;";
    let expected = format!(
        "kernel k (schedule 0): block 1: PTX line {}: global race: thread 0 writes offset 11, which \
         thread 0 of block 0 read at PTX line {BODY_LINE},",
        BODY_LINE + 1
    );
    let report = races(body, 2, 1);
    assert!(report.starts_with(&expected), "{report}");
    ordered(&body.replace("+11", "+16"), 2, 1);
}

#[test]
fn only_strong_accesses_may_conflict() {
    let accesses =
        |load: &str, store: &str| format!("{load}.u32 %r0, [%base]; {store}.u32 [%base], 1;");
    ordered(&accesses("ld.relaxed.gpu", "st.volatile"), 3, 64);
    ordered(&accesses("ld.global", "st.global"), 1, 1);
    races(&accesses("ld.global", "st.relaxed.gpu"), 2, 1);
    races(&accesses("ld.relaxed.gpu", "st.global"), 2, 1);
    races(&accesses("ld.global", "red.global.add"), 2, 1);
    races("st.global.u32 [%base], 1;", 1, 2);
    races("st.global.u32 [%base], 1; ld.global.nc.u32 %r0, [%base];", 1, 1);
}

#[test]
fn barriers_order_a_block_or_a_warp() {
    let exchange = |barrier: &str, distance: u32| {
        format!(
            "st.global.u32 [%own], %t; {barrier} xor.b32 %r0, %t, {distance};
            mad.wide.u32 %d0, %r0, 8, %base; ld.global.u32 %r0, [%d0];"
        )
    };
    ordered(&exchange("bar.sync 0;", 32), 1, 64);
    ordered(&exchange("bar.warp.sync -1;", 1), 1, 64);
    races(&exchange("bar.warp.sync -1;", 32), 1, 64);
    races(&exchange("", 1), 1, 64);
}

#[test]
fn a_write_must_follow_every_reader() {
    let last_overwrites = "ld.global.u32 %r0, [%base]; bar.sync 0; setp.eq.u32 %p0, %t, 63;
        @%p0 st.global.u32 [%base], 1;";
    ordered(last_overwrites, 1, 64);
    races(&last_overwrites.replace("bar.sync 0", "bar.warp.sync -1"), 1, 64);
}

#[test]
fn a_message_needs_a_release_and_an_acquire() {
    let message = |send: &str, receive: &str, after: &str| {
        format!(
            "{TICKET} @%p3 bra send;
            spin: nanosleep.u32 20; {receive}.u32 %r0, [%base+8]; setp.eq.u32 %p0, %r0, 0;
            @%p0 bra spin; {after} ld.global.u32 %r0, [%base]; ret;
            send: {send}.u32 [%base+8], 1;"
        )
    };
    let (data, relaxed, acquire) =
        ("st.global.u32 [%base], 7;", "ld.relaxed.gpu", "ld.acquire.gpu");
    let release = &format!("{data} st.release.gpu");
    ordered(&message(release, acquire, ""), 4, 1);
    ordered(&message(&format!("{data} membar.gl; st.volatile"), relaxed, "fence.sc.gpu;"), 4, 1);
    races(&message(&format!("{data} st.relaxed.gpu"), acquire, ""), 2, 1);
    races(&message(release, relaxed, ""), 2, 1);
    races(&message(release, relaxed, "membar.cta;"), 2, 1);
    races(&message(&format!("membar.gl; {data} st.relaxed.gpu"), acquire, ""), 2, 1);
}

/// Every thread writes a word, and the last block to count itself reads those of block 0.
const LAST_BLOCK: &str = "mov.u32 %r0, %ctaid.x; mad.wide.u32 %d0, %r0, 320, %own;
    st.global.u32 [%d0], 1; bar.sync 0; setp.eq.u32 %p0, %t, 0; setp.ne.u32 %p1, %t, %t;
    @%p0 fence.sc.gpu; @%p0 atom.global.add.u32 %r1, [%base+2040], 1; @%p0 membar.gl;
    @%p0 setp.eq.u32 %p1, %r1, 5; @%p1 st.global.u32 [%base+2040], 0;
    bar.red.or.pred %p1, 0, %p1; @!%p1 ret;
    ld.global.u32 %r0, [%own]; ld.global.u32 %r0, [%own+320];";

#[test]
fn order_passes_through_barriers_and_a_chain_of_atomics() {
    ordered(LAST_BLOCK, 6, 40);
    for needed in ["bar.sync 0;", "@%p0 fence.sc.gpu;", "@%p0 membar.gl;"] {
        races(&LAST_BLOCK.replace(needed, ""), 6, 40);
    }
}
