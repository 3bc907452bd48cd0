//! The table, what is written from it, and the words of a refusal. `crates/cli/tests/ptxas.rs` holds it against ptxas.

use std::{env, fs};

use softwarp_ptx::isa::{self, Effect, Extent, Proxy, Space, example};
use softwarp_ptx::{Module, validate};

#[test]
fn the_page_of_instructions_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/reference/instructions.md");
    if env::var_os("SOFTWARP_BLESS").is_some() {
        fs::write(path, isa::page()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == isa::page(), "run this test with SOFTWARP_BLESS=1 to rewrite {path}");
}

#[test]
fn every_row_admits_some_instruction() {
    for form in isa::forms().iter().filter(|form| form.name != "brx.idx") {
        assert!(!example::examples(form, 40).is_empty(), "{form:?}");
    }
}

#[test]
fn a_copy_has_an_effect_on_each_of_its_spaces() {
    let modifiers = ["async", "bulk", "shared::cluster", "global", "mbarrier::complete_tx::bytes"];
    let accesses: Vec<_> = isa::candidates("cp", &modifiers)[0].accesses().collect();
    let effects: Vec<_> =
        accesses.iter().map(|access| (access.operand, access.effect, access.space, access.proxy)).collect();
    let expected = [
        (0, Effect::Write, Space::Cluster, Proxy::Async),
        (1, Effect::Read, Space::Global, Proxy::Async),
        (3, Effect::Mbarrier, Space::Cluster, Proxy::Generic),
    ];
    assert_eq!(effects, expected);
    let load = isa::candidates("ld", &["global", "v4", "u16"])[0].accesses().next().unwrap();
    assert_eq!(load.extent, Extent::Elements { bytes: 2, lanes: 4 });
}

fn kernel(name: &str, body: &str) -> String {
    format!(".entry {name}() {{ .reg .b32 r; .reg .f32 f; .reg .b64 d;\n{body}\n}}\n")
}

#[test]
fn a_refusal_gives_the_line_and_the_reason() {
    for (body, reason) in [
        ("frobnicate r;", "`frobnicate`: there is no such instruction"),
        ("wgmma.fence.sync.aligned;", "it needs .target sm_90a, and the module has sm_75"),
        ("cp.async.wait_all;", "it needs .target sm_80 or later, and the module has sm_75"),
        ("ld.shared::cta.b32 r, [r];", ".shared::cta needs .version 7.8 or later, and the module has 7.0"),
        ("vote.ballot.b32 r, 1;", "this form has been removed"),
        ("ld.shared.nc.b32 r, [r];", "is not legal here"),
        ("fma.f32 f, f, f, f;", "a modifier is missing; expected one of .rn .rz .rm .rp"),
        ("add.s32 r, f, r;", "the .f32 register `f` is used as .s32"),
        ("add.f32 f, f, 1;", "an integer literal is not a .f32 value"),
        ("add.s32 r, r;", "expected 3 operands, found 2"),
        ("add.s32 r, r, x;", "`x` is not declared"),
        ("add.s32 r r;", "expected `,` or `;`, found `r`"),
        ("bar.sync 0, 33;", "expected a multiple of 32 or 0, found 33"),
        ("bra nowhere;", "there is no label `nowhere`"),
    ] {
        let module = Module::index(format!(".version 7.0\n.target sm_75\n{}", kernel("k", body))).unwrap();
        let mistakes = validate::mistakes(&module);
        assert!(
            matches!(&mistakes[..], [only] if only.line == 4 && only.message.contains(reason)),
            "{body}: {mistakes:?}"
        );
    }
}

#[test]
fn every_function_of_a_large_module_is_checked() {
    const KERNELS: u32 = 400;
    let body = "add.u32 r, r, 1; ".repeat(100) + "add.u32 r, r, f;";
    let kernels: String = (0..KERNELS).map(|number| kernel(&format!("k{number}"), &body)).collect();
    let module = Module::index(format!(".version 8.0 .target sm_90 {kernels}")).unwrap();
    let lines: Vec<u32> = validate::mistakes(&module).iter().map(|mistake| mistake.line).collect();
    assert_eq!(lines, Vec::from_iter((0..KERNELS).map(|number| 3 * number + 2)));
}
