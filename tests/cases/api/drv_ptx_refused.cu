// flags: -lcuda
// PTX that ptxas refuses, handed to cuModuleLoadData and cuModuleGetFunction. Nothing is launched.
#include <cuda.h>

#include <cstdio>

struct Module {
    const char *label, *version, *target, *declarations, *directives, *body;
};

static const Module modules[] = {
    {"control", "8.8", "sm_90", "", "", "add.s32 r0, r1, r2;"},
    {"control, wgmma for sm_90a", "8.8", "sm_90a", "", "", "wgmma.fence.sync.aligned;"},
    {"target: wgmma for sm_90", "8.8", "sm_90", "", "", "wgmma.fence.sync.aligned;"},
    {"target: setmaxnreg for sm_90", "8.8", "sm_90", "", ".maxntid 128", "setmaxnreg.dec.sync.aligned.u32 40;"},
    {"target: tensormap.replace for sm_90", "8.8", "sm_90", "", "", "tensormap.replace.tile.global_address.global.b1024.b64 [d0], d1;"},
    {"target: cp.async for sm_75", "8.8", "sm_75", "", "", "cp.async.ca.shared.global [s], [d0], 16;"},
    {"target: redux for sm_75", "8.8", "sm_75", "", "", "redux.sync.add.s32 r0, r1, -1;"},
    {"target: mbarrier for sm_75", "8.8", "sm_75", "", "", "mbarrier.init.shared.b64 [s], 1;"},
    {"target: mma m16n8k16 for sm_75", "8.8", "sm_75", "", "", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {f0,f1,f2,f3}, {r0,r1,r2,r3}, {r0,r1}, {f0,f1,f2,f3};"},
    {"target: cvt to bf16 for sm_75", "8.8", "sm_75", "", "", "cvt.rn.bf16.f32 h0, f0;"},
    {"target: tanh for sm_70", "8.8", "sm_70", "", "", "tanh.approx.f32 f0, f1;"},
    {"target: atom.add.f64 for sm_52", "8.8", "sm_52", "", "", "atom.global.add.f64 g0, [d0], g1;"},
    {"target: add.bf16 for sm_80", "8.8", "sm_80", "", "", "add.rn.bf16 h0, h1, h2;"},
    {"target: cvt to e4m3 for sm_80", "8.8", "sm_80", "", "", "cvt.rn.satfinite.e4m3x2.f32 h0, f0, f1;"},
    {"target: elect for sm_80", "8.8", "sm_80", "", "", "elect.sync r0|p0, -1;"},
    {"target: cluster barrier for sm_80", "8.8", "sm_80", "", "", "barrier.cluster.arrive; barrier.cluster.wait;"},
    {"target: stmatrix for sm_80", "8.8", "sm_80", "", "", "stmatrix.sync.aligned.m8n8.x1.shared.b16 [s], {r0};"},
    {"target: vector atomic for sm_80", "8.8", "sm_80", "", "", "red.global.add.v2.f32 [d0], {f0,f1};"},
    {"target: try_wait for sm_80", "8.8", "sm_80", "", "", "mbarrier.try_wait.parity.shared.b64 p0, [s], 0;"},
    {"target: griddepcontrol for sm_89", "8.8", "sm_89", "", "", "griddepcontrol.wait;"},
    {"target: shfl without sync", "8.8", "sm_90", "", "", "shfl.down.b32 r0, r1, 1, 31;"},
    {"target: vote without sync", "8.8", "sm_90", "", "", "vote.ballot.b32 r0, p0;"},
    {"target: min of three floats", "8.8", "sm_90", "", "", "min.f32 f0, f1, f2, f3;"},
    {"target: L2 eviction hint on ld", "8.8", "sm_90", "", "", "ld.global.L2::evict_last.b32 r0, [d0];"},
    {"target: unknown sm_83", "8.8", "sm_83", "", "", "add.s32 r0, r1, r2;"},
    {"version: 7.0 for sm_90", "7.0", "sm_90", "", "", "add.s32 r0, r1, r2;"},
    {"version: 7.8 with elect", "7.8", "sm_90", "", "", "elect.sync r0|p0, -1;"},
    {"version: 8.0 with a 128-bit atomic", "8.0", "sm_90", "", "", ".reg .b128 q; mov.b128 q, {d1, d2}; atom.global.exch.b128 q, [d0], q;"},
    {"version: 9.1", "9.1", "sm_90", "", "", "add.s32 r0, r1, r2;"},
    {"version: 7.9, which never was", "7.9", "sm_80", "", "", "add.s32 r0, r1, r2;"},
    {"form: ld.shared.nc.b32 r0, [s]", "8.8", "sm_90", "", "", "ld.shared.nc.b32 r0, [s];"},
    {"form: st.global.nc.b32 [d0], r0", "8.8", "sm_90", "", "", "st.global.nc.b32 [d0], r0;"},
    {"form: ld.global.wb.b32 r0, [d0]", "8.8", "sm_90", "", "", "ld.global.wb.b32 r0, [d0];"},
    {"form: ld.global.ca.cg.b32 r0, [d0]", "8.8", "sm_90", "", "", "ld.global.ca.cg.b32 r0, [d0];"},
    {"form: ld.volatile.global.cg.b32 r0, [d0]", "8.8", "sm_90", "", "", "ld.volatile.global.cg.b32 r0, [d0];"},
    {"form: ld.relaxed.gpu.global.nc.b32 r0, [d0]", "8.8", "sm_90", "", "", "ld.relaxed.gpu.global.nc.b32 r0, [d0];"},
    {"form: ld.global.f16 h0, [d0]", "8.8", "sm_90", "", "", "ld.global.f16 h0, [d0];"},
    {"form: ld.global.b64 r0, [d0]", "8.8", "sm_90", "", "", "ld.global.b64 r0, [d0];"},
    {"form: ld.global.b32 r0, [r1]", "8.8", "sm_90", "", "", "ld.global.b32 r0, [r1];"},
    {"form: ld.global.b32 r0, [s]", "8.8", "sm_90", "", "", "ld.global.b32 r0, [s];"},
    {"form: atom.global.add.f16 h0, [d0], h1", "8.8", "sm_90", "", "", "atom.global.add.f16 h0, [d0], h1;"},
    {"form: atom.global.add.s64 d1, [d0], d2", "8.8", "sm_90", "", "", "atom.global.add.s64 d1, [d0], d2;"},
    {"form: atom.global.max.noftz.f16 h0, [d0], h1", "8.8", "sm_90", "", "", "atom.global.max.noftz.f16 h0, [d0], h1;"},
    {"form: atom.global.max.f32 f0, [d0], f1", "8.8", "sm_90", "", "", "atom.global.max.f32 f0, [d0], f1;"},
    {"form: red.shared.add.v2.f32 [s], {f0,f1}", "8.8", "sm_90", "", "", "red.shared.add.v2.f32 [s], {f0,f1};"},
    {"form: red.global.add.v2.f64 [d0], {g0,g1}", "8.8", "sm_90", "", "", "red.global.add.v2.f64 [d0], {g0,g1};"},
    {"form: red.acquire.gpu.global.add.u32 [d0], r0", "8.8", "sm_90", "", "", "red.acquire.gpu.global.add.u32 [d0], r0;"},
    {"form: redux.sync.and.u32 r0, r1, -1", "8.8", "sm_90", "", "", "redux.sync.and.u32 r0, r1, -1;"},
    {"form: redux.sync.add.b32 r0, r1, -1", "8.8", "sm_90", "", "", "redux.sync.add.b32 r0, r1, -1;"},
    {"form: add.s32 r0, f1, r2", "8.8", "sm_90", "", "", "add.s32 r0, f1, r2;"},
    {"form: add.f32 f0, u1, f2", "8.8", "sm_90", "", "", "add.f32 f0, u1, f2;"},
    {"form: add.f32 f0, f1, 1", "8.8", "sm_90", "", "", "add.f32 f0, f1, 1;"},
    {"form: add.s32 r0, r1, 1.5", "8.8", "sm_90", "", "", "add.s32 r0, r1, 1.5;"},
    {"form: add.u8 h0, h1, h2", "8.8", "sm_90", "", "", "add.u8 h0, h1, h2;"},
    {"form: add.b32 r0, r1, r2", "8.8", "sm_90", "", "", "add.b32 r0, r1, r2;"},
    {"form: and.u32 r0, r1, r2", "8.8", "sm_90", "", "", "and.u32 r0, r1, r2;"},
    {"form: shl.u32 r0, r1, 1", "8.8", "sm_90", "", "", "shl.u32 r0, r1, 1;"},
    {"form: shl.b64 d0, d1, d2", "8.8", "sm_90", "", "", "shl.b64 d0, d1, d2;"},
    {"form: neg.u32 r0, r1", "8.8", "sm_90", "", "", "neg.u32 r0, r1;"},
    {"form: fma.f32 f0, f1, f2, f3", "8.8", "sm_90", "", "", "fma.f32 f0, f1, f2, f3;"},
    {"form: mad.f32 f0, f1, f2, f3", "8.8", "sm_90", "", "", "mad.f32 f0, f1, f2, f3;"},
    {"form: sin.approx.f64 g0, g1", "8.8", "sm_90", "", "", "sin.approx.f64 g0, g1;"},
    {"form: add.ftz.f64 g0, g1, g2", "8.8", "sm_90", "", "", "add.ftz.f64 g0, g1, g2;"},
    {"form: add.f16 h0, h1, 0x3c00", "8.8", "sm_90", "", "", "add.f16 h0, h1, 0x3c00;"},
    {"form: cvt.f32.s32 f0, r1", "8.8", "sm_90", "", "", "cvt.f32.s32 f0, r1;"},
    {"form: cvt.f32.f64 f0, g1", "8.8", "sm_90", "", "", "cvt.f32.f64 f0, g1;"},
    {"form: cvt.rn.f64.f32 g0, f1", "8.8", "sm_90", "", "", "cvt.rn.f64.f32 g0, f1;"},
    {"form: cvt.rn.e4m3x2.f32 h0, f0, f1", "8.8", "sm_90", "", "", "cvt.rn.e4m3x2.f32 h0, f0, f1;"},
    {"form: setp.lt.b32 p0, r1, r2", "8.8", "sm_90", "", "", "setp.lt.b32 p0, r1, r2;"},
    {"form: selp.b32 r0, r1, r2, r3", "8.8", "sm_90", "", "", "selp.b32 r0, r1, r2, r3;"},
    {"form: selp.pred p0, p1, p0, p1", "8.8", "sm_90", "", "", "selp.pred p0, p1, p0, p1;"},
    {"form: mov.b8 h0, h1", "8.8", "sm_90", "", "", "mov.b8 h0, h1;"},
    {"form: mov.u64 d0, %tid.x", "8.8", "sm_90", "", "", "mov.u64 d0, %tid.x;"},
    {"form: add.u32 r0, %tid.x, 1", "8.8", "sm_90", "", "", "add.u32 r0, %tid.x, 1;"},
    {"form: bar.sync 0, 33", "8.8", "sm_90", "", "", "bar.sync 0, 33;"},
    {"form: bar.arrive 1", "8.8", "sm_90", "", "", "bar.arrive 1;"},
    {"form: cp.async.cg.shared.global [s], [d0], 4", "8.8", "sm_90", "", "", "cp.async.cg.shared.global [s], [d0], 4;"},
    {"form: cp.async.ca.shared.global [s], [d0], 12", "8.8", "sm_90", "", "", "cp.async.ca.shared.global [s], [d0], 12;"},
    {"form: ldmatrix.sync.aligned.m8n8.x1.b16.global {r0}, [d0]", "8.8", "sm_90", "", "", "ldmatrix.sync.aligned.m8n8.x1.b16.global {r0}, [d0];"},
    {"form: mma.sync.aligned.m16n8k16.col.row.f32.f16.f16.f32", "8.8", "sm_90", "", "", "mma.sync.aligned.m16n8k16.col.row.f32.f16.f16.f32 {f0,f1,f2,f3}, {r0,r1,r2,r3}, {r0,r1}, {f0,f1,f2,f3};"},
    {"form: mma.m16n8k16.row.col.f32.f16.f16.f32", "8.8", "sm_90", "", "", "mma.m16n8k16.row.col.f32.f16.f16.f32 {f0,f1,f2,f3}, {r0,r1,r2,r3}, {r0,r1}, {f0,f1,f2,f3};"},
    {"form: again: again: add.s32 r0, r1, r2", "8.8", "sm_90", "", "", "again: again: add.s32 r0, r1, r2;"},
    {"form: .reg .b32 x; .reg .b32 x", "8.8", "sm_90", "", "", ".reg .b32 x; .reg .b32 x;"},
    {"module: 65540 bytes of constants", "8.8", "sm_90", ".const .align 4 .b8 table[65540];", "", "ld.const.b32 r0, [table]; st.global.b32 [d0], r0;"},
    {"module: maxntid with reqntid", "8.8", "sm_90", "", ".maxntid 128 .reqntid 128", ""},
    {"module: 5000 bytes of parameters in version 8.0", "8.0", "sm_90", ".visible .entry wide(.param .align 4 .b8 x[5000]) { ret; }", "", ""},
    {"module: mistake in a function that nothing calls", "8.8", "sm_90", ".visible .func unused() { frobnicate; ret; }", "", ""},
    {"module: call of an undefined function", "8.8", "sm_90", ".extern .func missing();", "", "call missing;"},
    {"module: initialised shared variable", "8.8", "sm_90", ".shared .b32 early = 1;", "", ""},
    {"module: alignment of 3", "8.8", "sm_90", ".global .align 3 .b8 odd[6];", "", ""},
};

static CUresult load(const Module& m) {
    char text[2048];
    snprintf(text, sizeof text,
             ".version %s\n.target %s\n.address_size 64\n%s\n.visible .entry k(.param .u64 a) %s {\n"
             ".reg .pred p<2>; .reg .b16 h<3>; .reg .b32 r<4>; .reg .u32 u<2>; .reg .f32 f<4>; .reg .b64 d<4>; .reg .f64 g<3>;\n"
             ".shared .align 128 .b8 s[1024];\nld.param.u64 d0, [a];\n%s\nret;\n}\n",
             m.version, m.target, m.declarations, m.directives, m.body);
    CUmodule module;
    CUfunction function;
    const CUresult loaded = cuModuleLoadData(&module, text);
    return loaded != CUDA_SUCCESS ? loaded : cuModuleGetFunction(&function, module, "k");
}

int main() {
    cudaFree(0);
    for (const Module& module : modules) {
        const char* name = "?";
        cuGetErrorName(load(module), &name);
        printf("%s: %s\n", module.label, name);
    }
}
