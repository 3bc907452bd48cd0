//! Shapes that would overflow the stack or explode, if lowering recursed on blocks or inlined without a limit.

use softwarp_ir::Kernel;
use softwarp_lower::limits::MAX_INLINING_DEPTH;

use crate::common::{link, module};

fn lower(declarations: &str) -> Kernel {
    link(&[&module(declarations)]).unwrap().lower("k").unwrap()
}

#[test]
fn a_long_chain_of_branches_lowers() {
    const STEPS: usize = 5000;
    let step = "setp.ne.u32 p, r, 0; @p ld.shared.u32 r, [r];".repeat(STEPS);
    let kernel = lower(&format!(".entry k() {{ .reg .u32 r; .reg .pred p; mov.u32 r, %tid.x; {step} }}"));
    assert_eq!(kernel.entry().blocks.len(), 2 * STEPS + 1);
}

/// `f0` calls `f1` so many times, and so on down.
fn call_tree(depth: usize, calls: usize, padding: &str) -> String {
    let function =
        |level| format!(".func f{level}() {{ {padding} {} }}", format!("call f{};", level + 1).repeat(calls));
    let functions: String = (0..depth).map(function).collect();
    format!("{functions} .func f{depth}() {{ membar.gl; }} .entry k() {{ call f0; }}")
}

#[test]
fn inlining_stops_at_its_depth() {
    assert_eq!(lower(&call_tree(10 * MAX_INLINING_DEPTH, 1, "")).functions.len(), 11);
}

#[test]
fn inlining_stops_before_it_explodes() {
    assert!(lower(&call_tree(40, 2, &"{}".repeat(100))).functions.len() > 1);
}
