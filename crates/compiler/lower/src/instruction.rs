//! An instruction's modifiers and operands, as a family asks for them.

use smallvec::SmallVec;
use softwarp_ir::{Ordering, Scope, Space};
use softwarp_ptx::Scalar;
use softwarp_ptx::ast::{self, Operand};
use softwarp_ptx::isa::{self, Decoded, MemoryOrder, MemoryScope};

use crate::{Error, Result};

/// Each query takes the first modifier that answers it, wherever it stands. An instruction with a modifier that
/// nobody took is refused, so none is ignored by accident. Errors get the instruction's spelling and line later.
pub(crate) struct Instruction<'a> {
    pub opcode: &'a str,
    pub operands: &'a [Operand<'a>],
    pub decoded: &'a Decoded,
    modifiers: SmallVec<[&'a str; 8]>,
}

impl<'a> Instruction<'a> {
    /// Leaves out the modifiers that belong to its name.
    pub fn new(syntax: &'a ast::Instruction<'a>, decoded: &'a Decoded) -> Self {
        let modifiers = syntax.modifiers[decoded.form.name.matches('.').count()..].into();
        Self { opcode: syntax.opcode, operands: &syntax.operands, decoded, modifiers }
    }

    /// Fails unless a row of the table admits the modifiers.
    pub fn ensure_described(&self) -> Result<()> {
        self.decoded.mismatch.as_ref().map_or(Ok(()), |mismatch| Err(Error::malformed(mismatch)))
    }

    /// The operands, of which there must be `N`.
    pub fn operands<const N: usize>(&self) -> Result<&'a [Operand<'a>; N]> {
        let found = self.operands.len();
        self.operands.try_into().map_err(|_| Error::malformed(format!("expected {N} operands, found {found}")))
    }

    /// The first `N` operands, and the rest.
    pub fn leading_operands<const N: usize>(&self) -> Result<(&'a [Operand<'a>; N], &'a [Operand<'a>])> {
        let found = self.operands.len();
        let missing = || Error::malformed(format!("expected at least {N} operands, found {found}"));
        self.operands.split_first_chunk().ok_or_else(missing)
    }

    /// The modifiers that nobody has taken yet.
    pub fn modifiers(&self) -> &[&'a str] {
        &self.modifiers
    }

    /// Takes the first modifier that `parse` understands.
    pub fn take<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, name)| Some((index, parse(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take(|modifier| (modifier == name).then_some(())).is_some()
    }

    pub fn choice<T: Copy>(&mut self, options: &[(&str, T)]) -> Option<T> {
        self.take(|modifier| options.iter().find(|(name, _)| *name == modifier).map(|(_, value)| *value))
    }

    /// Like [`Self::choice`], where the instruction must have one of the options.
    pub fn require<T: Copy>(&mut self, options: &[(&str, T)]) -> Result<T> {
        self.choice(options).ok_or_else(|| {
            let names: Vec<String> = options.iter().map(|(name, _)| format!(".{name}")).collect();
            Error::unsupported(format!("expected one of {}", names.join(" ")))
        })
    }

    /// Takes all of these modifiers, which change nothing here.
    pub fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|modifier| !names.contains(modifier));
    }

    pub fn optional_ty(&mut self) -> Option<Scalar> {
        self.take(Scalar::from_name)
    }

    /// The next type.
    pub fn ty(&mut self) -> Result<Scalar> {
        self.optional_ty().ok_or_else(|| self.finish().err().unwrap_or_else(|| Error::malformed("a type is missing")))
    }

    /// The next type, which must be one of these.
    pub fn ty_among(&mut self, allowed: &[Scalar]) -> Result<Scalar> {
        let ty = self.ty()?;
        if allowed.contains(&ty) { Ok(ty) } else { Err(Error::malformed(format!("the type cannot be {ty}"))) }
    }

    /// The `n` of `.v<n>`, or 1.
    pub fn vector(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    /// The next state space, or the generic one.
    pub fn space(&mut self) -> Space {
        match self.take(isa::Space::named).unwrap_or(isa::Space::Generic) {
            isa::Space::Generic => Space::Generic,
            isa::Space::Global => Space::Global,
            isa::Space::Shared | isa::Space::Cluster => Space::Shared,
            isa::Space::Local => Space::Local,
            isa::Space::Const => Space::Const,
            isa::Space::Param => Space::Param,
        }
    }

    pub fn ordering(&mut self) -> Option<Ordering> {
        Some(match self.take(MemoryOrder::named)? {
            MemoryOrder::Weak => Ordering::Weak,
            MemoryOrder::Volatile => Ordering::Volatile,
            MemoryOrder::Relaxed => Ordering::Relaxed,
            MemoryOrder::Acquire => Ordering::Acquire,
            MemoryOrder::Release => Ordering::Release,
            MemoryOrder::AcquireRelease => Ordering::AcquireRelease,
            MemoryOrder::SequentiallyConsistent => Ordering::SequentiallyConsistent,
        })
    }

    pub fn scope(&mut self) -> Option<Scope> {
        Some(match self.take(MemoryScope::named)? {
            MemoryScope::Block => Scope::Block,
            MemoryScope::Cluster => Scope::Cluster,
            MemoryScope::Device => Scope::Device,
            MemoryScope::System => Scope::System,
        })
    }

    /// Refuses the first modifier that is left.
    pub fn finish(&self) -> Result<()> {
        match self.modifiers.first() {
            Some(modifier) => Err(Error::unsupported(format!("the modifier .{modifier} is not known here"))),
            None => Ok(()),
        }
    }
}
