//! Accesses, their faults, and what a kernel asks of the device.

use std::sync::Arc;

use softwarp_semantics::FaultKind;
use softwarp_semantics::harness::Console;

use crate::Case;

#[test]
fn bad_accesses_fault_in_every_space() {
    let cases = [
        ("ld.global.u32 %out, [%mem+65536000];", FaultKind::IllegalAddress),
        ("ld.global.u32 %out, [%mem+2];", FaultKind::Misaligned),
        ("ld.global.v2.u32 {%out, %r1}, [%mem+4];", FaultKind::Misaligned),
        ("ld.global.u64 %d1, [%mem]; st.u32 [%d1], 1;", FaultKind::IllegalAddress),
        ("st.shared.u32 [tile+1024], 1;", FaultKind::IllegalAddress),
        (
            ".local .b32 word; mov.u64 %d1, word; mad.wide.u32 %d1, %t, 64, %d1; st.local.u32 [%d1], 1;",
            FaultKind::IllegalAddress,
        ),
        (".local .b32 word; cvta.local.u64 %d1, word; atom.add.u32 %out, [%d1], 1;", FaultKind::InvalidAddressSpace),
        ("add.u32 %r1, %t, 16; bar.sync %r1;", FaultKind::IllegalInstruction),
        ("trap;", FaultKind::Trap),
    ];
    for (body, kind) in cases {
        assert_eq!(Case::new(1, 2, body).fault().kind, kind, "{body}");
    }
}

#[test]
fn a_fault_names_its_thread() {
    let fault =
        Case::new(3, 64, "mad.lo.u32 %r1, %b, 64, %t; setp.eq.u32 %p0, %r1, 165; @%p0 st.shared.u8 [tile+9000], 1;")
            .fault();
    assert_eq!(
        fault.to_string(),
        "an illegal memory access at shared address 0x2728 by thread (37, 0, 0) in block (2, 0, 0)"
    );
}

#[test]
fn local_memory_holds_every_width() {
    let body = "
        .local .align 16 .b8 own[32]; cvta.local.u64 %d1, own;
        st.v4.u32 [%d1+16], {%t, 0x04030201, 0x08070605, 0}; st.u8 [%d1+21], %t;
        ld.volatile.u64 %d2, [%d1+16]; ld.volatile.u16 %r1, [%d1+26]; mov.b64 {%r2, %r3}, %d2;
        add.u32 %out, %r1, %r2; add.u32 %out, %out, %r3;";
    Case::new(1, 70, body).expect(|t| 0x0807 + t + (0x0403_0001 | t << 8));
}

#[test]
fn atomics_of_every_size_lose_nothing() {
    let body = "
        red.global.add.u64 [%mem], 0x100000001; red.global.add.f32 [%mem+8], 0f3f800000;
        mov.b32 %r1, 0x00003c00; red.global.add.noftz.f16x2 [%mem+12], %r1;
        red.global.inc.u32 [%mem+16], 99; red.global.add.f32 [%mem+20], 0f00000001;
        .reg .b128 %seen, %old, %new;
        RETRY: ld.relaxed.gpu.global.b128 %seen, [%mem+32]; mov.b128 {%d1, %d2}, %seen;
        add.u64 %d3, %d1, 1; add.u64 %d4, %d2, 2; mov.b128 %new, {%d3, %d4};
        atom.global.cas.b128 %old, [%mem+32], %seen, %new; mov.b128 {%d3, %d4}, %old;
        setp.ne.u64 %p0, %d3, %d1; @%p0 bra RETRY;";
    let (_, mem) = Case::new(64, 8, body).run().unwrap();
    assert_eq!(mem[..12], [512, 512, 512f32.to_bits(), 0x6000, 12, 0, 0, 0, 512, 0, 1024, 0]);
}

#[test]
fn printf_reads_its_format_and_arguments_from_any_space() {
    let functions = ".extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 arguments);";
    let body = "
        .local .align 8 .b8 packed[16]; st.shared.v2.u32 [tile], {0x25206425, 0x000a67};
        st.local.u32 [packed], %t; st.local.f64 [packed+8], 0d3ff8000000000000;
        cvta.shared.u64 %d1, tile; cvta.local.u64 %d2, packed;
        { .param .b64 a; .param .b64 b; .param .b32 r; st.param.b64 [a], %d1; st.param.b64 [b], %d2;
          call (r), vprintf, (a, b); ld.param.b32 %out, [r]; }";
    let console = Arc::new(Console::default());
    Case::with_functions(1, 2, functions, body).with(|launch| launch.services = console.clone()).expect(|_| 2);
    assert_eq!(console.text(), "0 1.5\n1 1.5\n");
}
