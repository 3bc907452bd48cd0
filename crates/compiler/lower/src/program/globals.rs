//! Global and constant variables, and the bytes that they start with.

use softwarp_ir::Space;
use softwarp_ptx::ast::{self, Initializer, Linkage, StateSpace, VariableType};
use softwarp_ptx::{Module, Scalar};

use super::{Definition, FunctionId, Program};
use crate::limits::{MAX_INITIALIZED_BYTES, MAX_VARIABLE_BYTES};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    /// Unique in the program, and the name of this variable in lowered kernels.
    pub name: String,
    /// The name in the PTX, which modules may each use for a variable of their own.
    pub symbol: String,
    /// The index of the module that defines it.
    pub module: usize,
    /// [`Space::Global`] or [`Space::Const`].
    pub space: Space,
    pub size: u64,
    pub align: u32,
    pub managed: bool,
    /// The first bytes, which reach past every relocation. The rest are zero.
    pub initial: Vec<u8>,
    pub relocations: Vec<Relocation>,
    pub(crate) element_size: u32,
}

/// A place in [`Global::initial`] that holds the address of a variable, or some bytes of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: usize,
    /// An index into [`Program::globals`].
    pub target: usize,
    addend: i64,
    bytes: std::ops::Range<usize>,
}

impl Relocation {
    /// Writes into a copy of the initial bytes, once the target's address is known.
    pub fn apply(&self, initial: &mut [u8], target_address: u64) {
        let address = target_address.wrapping_add_signed(self.addend).to_le_bytes();
        initial[self.offset..][..self.bytes.len()].copy_from_slice(&address[self.bytes.clone()]);
    }
}

impl Global {
    pub(super) fn new(module: usize, variable: &ast::Variable) -> Result<Self> {
        let symbol = variable.name.to_owned();
        let size = variable.size().ok_or_else(|| Error::malformed(format!("`{symbol}` has no size")))?;
        if size > MAX_VARIABLE_BYTES {
            return Err(Error::unsupported(format!("`{symbol}` is larger than {MAX_VARIABLE_BYTES} bytes")));
        }
        let may_clash = variable.linkage == Linkage::Internal;
        Ok(Self {
            name: if may_clash { format!("{symbol}@{module}") } else { symbol.clone() },
            symbol,
            module,
            space: if variable.space == StateSpace::Const { Space::Const } else { Space::Global },
            size,
            align: variable.alignment(),
            managed: variable.managed,
            initial: Vec::new(),
            relocations: Vec::new(),
            element_size: variable.element_size(),
        })
    }
}

impl Program {
    /// Evaluates the initializers, and shortens the names that need no module to be unique.
    pub(super) fn initialize(&mut self, modules: &[Module], declarations: &[ast::Variable]) -> Result<()> {
        let mut room = MAX_INITIALIZED_BYTES;
        for (index, variable) in declarations.iter().enumerate() {
            let module = self.globals[index].module;
            let size = self.globals[index].size;
            if modules.len() == 1 && !self.exported.contains_key(variable.name) {
                self.globals[index].name = variable.name.to_owned();
            }
            let (Some(initializer), VariableType::Scalar(ty)) = (&variable.initializer, variable.ty) else { continue };
            let mut image = Image { program: self, module, ty, room, contents: Contents::default() };
            let filled = image.fill(initializer, 0, size, &variable.dimensions);
            filled.map_err(|error| error.about(variable.name).at(&modules[module], variable.span))?;
            let Contents { bytes, relocations, functions } = image.contents;
            room -= bytes.len() as u64;
            self.globals[index].initial = bytes;
            self.globals[index].relocations = relocations;
            self.pointed_to.extend(functions);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
    functions: Vec<FunctionId>,
}

/// One variable, while its initializer is evaluated.
struct Image<'a> {
    program: &'a Program,
    module: usize,
    ty: Scalar,
    /// How far the bytes may reach.
    room: u64,
    contents: Contents,
}

impl Image<'_> {
    /// Fills `size` bytes at `offset`, which form an array of these dimensions.
    fn fill(&mut self, initializer: &Initializer, offset: u64, size: u64, dimensions: &[Option<u64>]) -> Result<()> {
        let scalar_size = u64::from(self.ty.bytes());
        match *initializer {
            Initializer::List(ref items) => {
                let (stride, inner) = match (dimensions, items.first()) {
                    ([length, inner @ ..], Some(Initializer::List(_))) => {
                        (size / length.unwrap_or(items.len() as u64).max(1), inner)
                    }
                    _ => (scalar_size, &[][..]),
                };
                if stride.saturating_mul(items.len() as u64) > size {
                    return Err(Error::malformed("the initializer has too many elements"));
                }
                (0..).zip(items).try_for_each(|(index, item)| self.fill(item, offset + index * stride, stride, inner))
            }
            _ if size < scalar_size => Err(Error::malformed("the initializer has too many elements")),
            Initializer::Number(number) => {
                let bits = number.bits_as(self.ty);
                self.put(offset, bits.ok_or_else(|| Error::malformed(format!("a literal is not a {}", self.ty)))?)
            }
            Initializer::Address { name, offset: addend, byte, .. } => self.put_address(offset, name, addend, byte),
        }
    }

    fn put_address(&mut self, offset: u64, name: &str, addend: i64, byte: Option<u8>) -> Result<()> {
        let bytes = byte.map_or(0..self.ty.bytes().min(8) as usize, |byte| byte.into()..usize::from(byte) + 1);
        match self.program.resolve(self.module, name) {
            Some(Definition::Global(target)) => {
                self.contents.relocations.push(Relocation { offset: offset as usize, target, addend, bytes });
                self.put(offset, 0)
            }
            Some(Definition::Function(id)) => {
                self.contents.functions.push(id);
                let address = id.address().wrapping_add_signed(addend);
                self.put(offset, byte.map_or(address, |byte| address >> (8 * byte) & 0xff))
            }
            Some(_) => Err(Error::malformed(format!("the address of `{name}` cannot initialize a variable"))),
            // clang names these in tables of virtual functions, where nvcc has a null pointer.
            None if matches!(name, "__cxa_pure_virtual" | "__cxa_deleted_virtual") => self.put(offset, 0),
            None => Err(Error::undefined(format!("`{name}`"))),
        }
    }

    /// Offsets only ever grow.
    fn put(&mut self, offset: u64, bits: u64) -> Result<()> {
        if offset + u64::from(self.ty.bytes()) > self.room {
            return Err(Error::unsupported(format!("initializers reach past {MAX_INITIALIZED_BYTES} bytes")));
        }
        self.contents.bytes.resize(offset as usize, 0);
        self.contents.bytes.extend(&u128::from(bits).to_le_bytes()[..self.ty.bytes() as usize]);
        Ok(())
    }
}
