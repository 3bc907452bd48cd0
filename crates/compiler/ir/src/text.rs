//! Prints the IR for people and for snapshots. The alternate form, `{:#}`, adds source locations.

use std::fmt::{self, Debug, Display, Formatter};

use crate::{Access, Edge, Function, InstData, Kernel, Loc, Op, Ordering, Terminator, Type, Value};

/// `FAdd` as `fadd`: the names in the text are those in the code.
fn name(item: impl Debug) -> String {
    format!("{item:?}").to_lowercase()
}

fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn typed(function: &Function, values: &[Value]) -> String {
    joined(values.iter().map(|&value| format!("{value}: {}", function.types[value])))
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (var, variable) in self.variables.iter() {
            let size = variable.size.map_or("dynamic".into(), |size| format!("{size} bytes"));
            writeln!(f, "{var} = {} {}, {size} at {}", name(variable.space), variable.name, variable.offset)?;
        }
        for (func, function) in self.functions.iter() {
            writeln!(f, "{func} = function {}, frame {}", function.name, function.frame_size)?;
            for (block, data) in function.blocks.iter() {
                match &data.params[..] {
                    [] => writeln!(f, "{block}:")?,
                    params => writeln!(f, "{block}({}):", typed(function, params))?,
                }
                for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                    self.line(f, inst.display(function), inst.loc)?;
                }
                self.line(f, &data.terminator, data.loc)?;
            }
        }
        Ok(())
    }
}

impl Kernel {
    fn line(&self, f: &mut Formatter<'_>, code: impl Display, loc: Loc) -> fmt::Result {
        write!(f, "    {code}")?;
        if f.alternate() {
            let chain = self.locations.inlining_chain(loc);
            let places = chain.filter_map(|at| Some(format!("{}:{}", self.files[at.file? as usize], at.line)));
            places.enumerate().try_for_each(|(depth, place)| write!(f, "{} {place}", ["  ;", " <"][depth.min(1)]))?;
        }
        writeln!(f)
    }
}

impl InstData {
    pub fn display(&self, function: &Function) -> impl Display {
        fmt::from_fn(move |f| {
            if !self.results.is_empty() {
                write!(f, "{} = ", typed(function, &self.results))?;
            }
            write!(f, "{}{}{}", self.op, if self.args.is_empty() { "" } else { " " }, joined(&self.args))
        })
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Const(bits @ ..0x1_0000) => write!(f, "{bits}"),
            Self::Const(bits) => write!(f, "{bits:#x}"),
            Self::Unary(op) => f.write_str(&name(op)),
            Self::Binary(op) => f.write_str(&name(op)),
            Self::Compare(condition) => f.write_str(&name(condition)),
            Self::Convert(conversion) => f.write_str(&name(conversion)),
            Self::Special(special) => f.write_str(&name(special)),
            Self::Intrinsic(intrinsic) => f.write_str(&name(intrinsic)),
            Self::Load(access) => write!(f, "load.{access}"),
            Self::Store(access) => write!(f, "store.{access}"),
            Self::Atomic(access, op) => write!(f, "atomic.{}.{access}", name(op)),
            _ => f.write_str(&name(self)),
        }
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&name(self.space))?;
        if self.ordering != Ordering::Weak {
            write!(f, ".{}.{}", name(self.ordering), name(self.scope))?;
        }
        if self.read_only {
            f.write_str(".nc")?;
        }
        self.bounds.map_or(Ok(()), |site| write!(f, ".bounded({site})"))
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Jump(edge) => write!(f, "jump {edge}"),
            Self::Branch(condition, edges) => write!(f, "branch {condition}, {}", joined(edges)),
            Self::Return(values) => write!(f, "return ({})", joined(values)),
            Self::Exit => f.write_str("exit"),
        }
    }
}

impl Display for Edge {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.args[..] {
            [] => write!(f, "{}", self.target),
            args => write!(f, "{}({})", self.target, joined(args)),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&name(self))
    }
}
