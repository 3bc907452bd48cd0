//! Divergence, loops, calls, seeds and cancelling.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use softwarp_semantics::FaultKind;

use crate::Case;

#[test]
fn lanes_reconverge_after_each_iteration_and_after_the_loop() {
    let body = "
        mov.u32 %r1, 0; and.b32 %r2, %t, 1; setp.eq.u32 %p0, %r2, 0;
        AGAIN: activemask.b32 %r3; popc.b32 %r3, %r3; add.u32 %out, %out, %r3;
        add.u32 %r1, %r1, 1; setp.lt.and.u32 %p1, %r1, 3, %p0; @%p1 bra AGAIN;
        setp.lt.u32 %p1, %r1, 2; @%p1 bra AGAIN;
        activemask.b32 %r3; popc.b32 %r3, %r3; mad.lo.u32 %out, %r3, 1000, %out;";
    Case::new(1, 32, body).expect(|t| if t % 2 == 0 { 32_080 } else { 32_064 });
}

#[test]
fn values_survive_swaps_and_cycles_with_two_entries() {
    let body = "
        mov.u32 %r1, 1; mov.u32 %r2, 2; mov.u32 %r4, %t; mul.lo.u32 %r5, %t, 7;
        and.b32 %r3, %t, 1; setp.eq.u32 %p0, %r3, 1; @%p0 bra ADD;
        SWAP: mov.u32 %r3, %r1; mov.u32 %r1, %r2; mov.u32 %r2, %r3;
        ADD: add.u32 %r6, %r5, 1; add.u32 %out, %out, %r6; mad.lo.u32 %out, %out, 3, %r1;
        sub.u32 %r4, %r4, 5; setp.gt.s32 %p0, %r4, 0; @%p0 bra SWAP;";
    Case::new(1, 40, body).expect(|t| {
        let rounds = t.div_ceil(5).max(1);
        (0..rounds).fold(0, |out, round| (out + 7 * t + 1) * 3 + 2 - (round + t) % 2)
    });
}

const SUM_TO: &str = "
    .func (.param .b32 sum) sum_to(.param .b32 n) {
        .reg .b32 %n, %s; .reg .pred %p; .local .align 4 .b8 kept[4];
        ld.param.u32 %n, [n]; mov.u32 %s, 0; st.volatile.local.u32 [kept], %n;
        setp.eq.u32 %p, %n, 0; @%p bra DONE;
        { .param .b32 a; .param .b32 r; sub.u32 %n, %n, 1; st.param.b32 [a], %n; call (r), sum_to, (a); ld.param.b32 %s, [r]; }
        DONE: ld.volatile.local.u32 %n, [kept]; add.u32 %s, %s, %n; st.param.b32 [sum], %s; ret;
    }
    .func (.param .b32 twice) double(.param .b32 n) {
        .reg .b32 %n; ld.param.u32 %n, [n]; add.u32 %n, %n, %n; st.param.b32 [twice], %n; ret;
    }";

const CALL_D1: &str = "{ .param .b32 a; .param .b32 r; st.param.b32 [a], %t;
    shape: .callprototype (.param .b32 _) _ (.param .b32 _); call (r), %d1, (a), shape; ld.param.b32 %out, [r]; }";

#[test]
fn lanes_call_different_functions_to_different_depths() {
    let body = format!(
        "mov.u64 %d1, sum_to; mov.u64 %d2, double; and.b32 %r1, %t, 3; setp.eq.u32 %p0, %r1, 0;
        selp.b64 %d1, %d2, %d1, %p0; {CALL_D1} activemask.b32 %r1; add.u32 %out, %out, %r1; add.u32 %out, %out, 1;"
    );
    Case::with_functions(1, 32, SUM_TO, &body).expect(|t| if t % 4 == 0 { 2 * t } else { t * (t + 1) / 2 });
}

#[test]
fn the_stack_has_a_limit() {
    let case = || Case::with_functions(1, 256, SUM_TO, &format!("mov.u64 %d1, sum_to; {CALL_D1}"));
    assert_eq!(case().fault().kind, FaultKind::StackOverflow);
    case().with(|launch| launch.stack_size = 8192).expect(|t| t * (t + 1) / 2);
}

#[test]
fn a_wild_function_pointer_faults() {
    let case = Case::with_functions(1, 1, SUM_TO, &format!("ld.global.u64 %d1, [%mem]; {CALL_D1}"));
    assert_eq!(case.fault().kind, FaultKind::InvalidCallTarget);
}

#[test]
fn each_lane_allocates_its_own_amount_of_stack() {
    let body = "
        mad.wide.u32 %d1, %t, 4, 4; alloca.u64 %d2, %d1, 8; alloca.u64 %d3, 4, 16;
        mad.wide.u32 %d2, %t, 4, %d2; st.local.u32 [%d2], %t; st.local.u32 [%d3], 100;
        ld.local.u32 %r1, [%d2]; ld.local.u32 %r2, [%d3]; add.u32 %out, %r1, %r2;";
    Case::new(1, 64, body).expect(|t| t + 100);
}

#[test]
fn a_seed_gives_another_schedule_and_the_same_one_again() {
    let tickets = |seed| {
        let case = Case::new(4, 128, "atom.global.add.u32 %out, [%mem], 1;");
        case.with(|launch| launch.seed = Some(seed)).run().unwrap().0
    };
    assert_eq!(tickets(1), tickets(1));
    assert_ne!(tickets(1), tickets(2));
}

#[test]
fn an_endless_kernel_can_be_cancelled_and_says_where_it_was() {
    let case = Case::new(1, 64, "setp.lt.u32 %p0, %t, 32; @%p0 bra WAIT; SPIN: bra SPIN; WAIT: bar.sync 0;");
    let executable = softwarp_interp::prepare(Arc::clone(&case.launch.kernel));
    let launch = Arc::new(case.launch);
    let fault = std::thread::scope(|scope| {
        let running = scope.spawn(|| softwarp_scheduler::run(&launch, &executable));
        std::thread::sleep(Duration::from_millis(500));
        launch.cancel.store(1, Ordering::Relaxed);
        running.join().unwrap().unwrap_err()
    });
    let FaultKind::Cancelled(positions) = fault.kind else { panic!("{fault}") };
    assert_eq!(
        positions.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "lanes 0xffffffff of warp 1 in block (0, 0, 0) are running",
            "lanes 0xffffffff of warp 0 in block (0, 0, 0) wait at barrier 0, which 1 of 2 warps have reached",
        ]
    );
}
