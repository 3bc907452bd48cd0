//! Forms of the matrix, copy and texture instructions that the recorded cases leave out, and those that are refused.

use softwarp_ir::intrinsic::WarpOp;
use softwarp_ir::{Intrinsic, Kernel, Op};
use softwarp_lower::{Error, ErrorKind, Program};
use softwarp_ptx::Module;

fn lower(body: &str) -> Result<Kernel, Error> {
    let text = format!(
        ".version 8.8\n.target sm_90a\n.address_size 64\n\
         .visible .entry k() {{ .reg .pred p; .reg .b16 h; .reg .b32 r, s; .reg .b64 d;\n{body};\nret; }}"
    );
    Program::link(vec![Module::index(text).expect("the text parses")])?.lower("k")
}

#[test]
fn rare_forms_lower() {
    for form in [
        "cp.async.cg.shared.global.L2::cache_hint [r], [d], 16, r, d",
        "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint [r], [d], 32, [r], d",
        "cp.async.bulk.prefetch.tensor.2d.L2.global.tile [d, {r, r}]",
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes.multicast::cluster\
         .L2::cache_hint [r], [d, {r, r, r, r}], [r], {h, h}, h, d",
        "cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.or.b32 [r], [r], 16, [r]",
        "mbarrier.try_wait.parity.relaxed.cluster.b64 p, [d], r, 1000",
        "mbarrier.arrive_drop.expect_tx.release.cluster.shared::cluster.b64 _, [r], 16",
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [r], {r, r, r, r}, [r]",
        "tensormap.replace.tile.global_stride.global.b1024.b64 [d], 3, d",
        "wmma.load.a.sync.aligned.col.m8n32k16.global.s8 {r}, [d]",
        "tex.grad.acube.v4.f32.f32 {r, s, r, s}, [d, {r, r, r, r}], {r, r, r, r}, {r, r, r, r}",
        "tex.level.2d.v4.f16.f32 {h, h, h, h}|p, [d, {r, r}], r, {1, -1}",
        "tld4.a.a2d.v4.u32.f32 {r, s, r, s}, [d, {r, r, r, r}]",
        "txq.level.depth.b32 r, [d], r",
        "sured.b.max.3d.s64.zero [d, {r, r, r, r}], d",
    ] {
        assert_eq!(lower(form).err(), None, "{form}");
    }
}

#[test]
fn what_cannot_run_is_refused_with_its_reason() {
    use ErrorKind::{Malformed, Unsupported};
    for (form, kind, reason) in [
        ("mma.sync.aligned.m16n8k24.row.col.f32.f16.f16.f32 r, r, r, r", Malformed, ".m16n8k24 is not legal"),
        ("mma.sync.aligned.m16n8k16.row.col.f32.f16.bf16.f32 r, r, r, r", Malformed, "is not legal"),
        ("mma.sp.sync.aligned.m16n8k64.row.col.s32.s8.s8.s32 r, r, r, r, r, 1", Malformed, "selector cannot be 1"),
        (
            "wgmma.mma_async.sync.aligned.m64n264k16.f32.f16.f16 r, d, d, p, 1, 1, 0, 0",
            Malformed,
            ".m64n264k16 is not legal",
        ),
        ("wmma.load.a.sync.aligned.col.m8n8k32.s4 {r}, [d]", Malformed, "is not legal"),
        ("cp.async.cg.shared.global [r], [d], 8", Malformed, "size cannot be 8"),
        ("cp.reduce.async.bulk.global.shared::cta.bulk_group.min.f32 [d], [r], 16", Malformed, "cannot be .f32"),
        ("ldmatrix.sync.aligned.m16n16.x1.trans.b8 {r, s}, [r]", Malformed, "needs .target sm_100f"),
        ("tex.2d.v4.f32.f32 {r, s, r, s}, [d, {r, r}], r", Unsupported, "depth comparison"),
        ("tex.2dms.v4.f32.s32 {r, s, r, s}, [d, {r, r, r, r}]", Unsupported, "tex.2dms"),
    ] {
        let error = lower(form).expect_err(form);
        assert!(error.kind == kind && error.message.contains(reason), "{form}: {error}");
    }
}

#[test]
fn a_warp_meets_once_before_a_run_of_matrix_operations() {
    let kernel = lower("movmatrix.sync.aligned.m8n8.trans.b16 r, s; movmatrix.sync.aligned.m8n8.trans.b16 s, r");
    let kernel = kernel.expect("it lowers");
    let intrinsics = kernel.entry().instructions().filter(|inst| matches!(inst.op, Op::Intrinsic(_)));
    let meets: Vec<bool> = intrinsics.map(|inst| inst.op == Op::Intrinsic(Intrinsic::Warp(WarpOp::Sync))).collect();
    assert_eq!(meets, [true, false, false]);
}
