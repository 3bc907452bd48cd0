//! The places at which a kernel can die, for a device that says only how it did.

use softwarp_findings::Trace;

use crate::body::Op;
use crate::unit::{Source, Unit};

#[derive(Default)]
pub struct Aborts {
    pub assertions: Vec<Trace>,
    pub traps: Vec<Trace>,
    /// The calls through which a function can come to call itself.
    pub recursive_calls: Vec<Trace>,
}

impl Aborts {
    pub fn of(source: Source) -> crate::Result<Self> {
        let unit = Unit::gather(source)?;
        let mut aborts = Self::default();
        for body in &unit.bodies {
            for op in body.ops() {
                match op.callee() {
                    Some("__assertfail") => aborts.assertions.push(op.trace()),
                    Some(callee) if reaches(&unit, callee, body.header.name) => aborts.recursive_calls.push(op.trace()),
                    None if op.is("trap") => aborts.traps.push(op.trace()),
                    _ => {}
                }
            }
        }
        Ok(aborts)
    }
}

/// Whether the function `from` is `to`, or calls it by way of any others.
fn reaches<'a>(unit: &Unit<'a>, from: &'a str, to: &str) -> bool {
    let mut reached = vec![from];
    let mut next = 0;
    while let Some(&function) = reached.get(next) {
        let body = unit.bodies.iter().find(|body| body.header.name == function);
        for callee in body.into_iter().flat_map(|body| body.ops()).filter_map(Op::callee) {
            if !reached.contains(&callee) {
                reached.push(callee);
            }
        }
        next += 1;
    }
    reached.contains(&to)
}
