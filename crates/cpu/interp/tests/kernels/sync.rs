//! Threads that wait for each other.

use softwarp_semantics::{FaultKind, Wait};

use crate::Case;

fn waits(case: Case) -> Vec<(u32, u32, Option<Wait>)> {
    let FaultKind::Deadlock(deadlock) = case.fault().kind else { panic!("not a deadlock") };
    deadlock.threads.iter().map(|position| (position.warp, position.lanes, position.wait)).collect()
}

#[test]
fn every_thread_gets_a_spin_lock() {
    let body = "
        LOCK: atom.acquire.gpu.global.cas.b32 %r1, [%mem], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra LOCK;
        ld.global.u32 %r2, [%mem+4]; add.u32 %r2, %r2, 1; st.global.u32 [%mem+4], %r2;
        st.release.gpu.global.u32 [%mem], 0;";
    for seed in [None, Some(7)] {
        assert_eq!(Case::new(5, 70, body).with(|launch| launch.seed = seed).run().unwrap().1[..2], [0, 350]);
    }
}

#[test]
fn threads_can_wait_for_later_lanes_warps_and_blocks() {
    let body = "
        mad.lo.u32 %r1, %b, 48, %t; sub.u32 %r1, 143, %r1;
        WAIT: ld.volatile.global.u32 %out, [%mem]; setp.ne.u32 %p0, %out, %r1; @%p0 bra WAIT;
        red.global.add.u32 [%mem], 1;";
    Case::new(3, 48, body).expect(|t| 143 - t);
}

#[test]
fn a_shuffle_joins_two_instructions_and_ignores_exited_lanes() {
    let body = "
        setp.ge.u32 %p0, %t, 24; @%p0 exit;
        and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; @%p0 bra EVEN;
        add.u32 %r2, %t, 100; shfl.sync.bfly.b32 %out, %r2, 1, 31, -1; bra DONE;
        EVEN: add.u32 %r2, %t, 200; shfl.sync.bfly.b32 %out, %r2, 3, 31, -1; DONE:";
    Case::new(1, 32, body).expect(|t| [(t ^ 3) + 100, (t ^ 1) + 200][t as usize % 2] * u32::from(t < 24));
}

#[test]
fn teams_reduce_at_their_own_barriers() {
    let body = "
        shr.u32 %r1, %t, 6; rem.u32 %r2, %t, 3; setp.eq.u32 %p0, %r2, 0;
        barrier.red.popc.u32 %out, %r1, 64, %p0;";
    Case::new(2, 128, body).expect(|t| if t % 128 < 64 { 22 } else { 21 });
}

#[test]
fn threads_that_exit_release_a_barrier() {
    let body = "
        setp.lt.u32 %p0, %t, 40; @%p0 bra STAY; red.global.add.u32 [%mem], 1; exit;
        STAY: barrier.red.popc.u32 %r1, 0, %p0; ld.global.u32 %r2, [%mem]; mad.lo.u32 %out, %r1, 100, %r2;";
    Case::new(1, 100, body).expect(|t| if t < 40 { 4060 } else { 0 });
}

#[test]
fn a_deadlock_says_who_waits_for_what() {
    let barriers = Case::new(1, 64, "shr.u32 %r1, %t, 5; bar.sync %r1;");
    let at = |barrier| Some(Wait::Barrier { barrier, arrived_warps: 1, expected_warps: 2 });
    assert_eq!(waits(barriers), [(0, u32::MAX, at(0)), (1, u32::MAX, at(1))]);

    let mixed = Case::new(1, 32, "setp.lt.u32 %p0, %t, 8; @%p0 bar.warp.sync -1; barrier.sync 0;");
    assert_eq!(waits(mixed)[0], (0, 0xff, Some(Wait::Warp { missing: !0xff })));
}

#[test]
fn blocks_of_a_cluster_read_each_others_shared_memory() {
    let body = "
        st.shared.u32 [tile], %b; barrier.cluster.arrive; barrier.cluster.wait;
        mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 3; mov.u32 %r2, tile; mapa.shared::cluster.u32 %r2, %r2, %r1;
        ld.shared::cluster.u32 %out, [%r2]; barrier.cluster.arrive; barrier.cluster.wait;";
    Case::new(12, 40, body).with(|launch| launch.cluster = Some([4, 1, 1])).expect(|t| (t / 40) ^ 3);
}
