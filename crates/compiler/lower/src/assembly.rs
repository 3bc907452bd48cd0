//! Puts a kernel together from its entry and the functions that it reaches.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use softwarp_ir::{Entity, Func, Kernel, LaunchBounds, Parameter, passes};
use softwarp_ptx::ast::{self, StateSpace};

use crate::limits::MAX_PARAMETER_BYTES;
use crate::locations::Locations;
use crate::program::{FunctionId, Program};
use crate::routine::Routine;
use crate::variables::Variables;
use crate::{Error, Result, function};

/// Gives the counter that an instruction adds to.
pub(crate) type Marker<'a> = &'a dyn Fn(&ast::Instruction) -> u32;

/// What all the functions of one kernel share while they are lowered.
pub(crate) struct Assembly<'p> {
    pub program: &'p Program,
    pub marker: Option<Marker<'p>>,
    pub parameters: Vec<Parameter>,
    pub variables: RefCell<Variables>,
    pub locations: RefCell<Locations>,
    /// How many statements have been lowered so far.
    pub statements: Cell<usize>,
    routines: RefCell<FxHashMap<FunctionId, Rc<Routine<'p>>>>,
    /// The functions that are not inlined, in the order of their numbers in the kernel.
    outlined: RefCell<Vec<FunctionId>>,
}

pub(crate) fn lower(program: &Program, entry: FunctionId, marker: Option<Marker>) -> Result<Kernel> {
    let routine = Rc::new(Routine::parse(program, entry)?);
    let in_header = |error: Error| error.at(routine.module, program.function(entry).item.span);
    let assembly = Assembly {
        program,
        marker,
        parameters: parameters(&routine.syntax).map_err(in_header)?,
        variables: RefCell::default(),
        locations: RefCell::default(),
        statements: 0.into(),
        routines: RefCell::new([(entry, routine.clone())].into_iter().collect()),
        outlined: vec![entry].into(),
    };
    let mut kernel = Kernel {
        name: routine.syntax.name.to_owned(),
        parameters: assembly.parameters.clone(),
        bounds: launch_bounds(&routine.syntax),
        ..Kernel::default()
    };
    while let Some(id) = assembly.outlined_at(kernel.functions.len()) {
        let (mut function, fusable) = function::lower(&assembly, &*assembly.routine(id)?)?;
        let promotable = assembly.variables.borrow_mut().take_promotable();
        let globals = assembly.variables.borrow().in_global_memory();
        let facts = passes::Facts { parameter_size: kernel.parameter_size(), promotable, fusable, globals };
        passes::optimize(&mut function, &facts);
        kernel.functions.push(function);
    }
    assembly.variables.into_inner().lay_out(&mut kernel, routine.module.target()).map_err(in_header)?;
    (kernel.locations, kernel.files) = assembly.locations.into_inner().finish();
    if cfg!(debug_assertions) {
        softwarp_ir::verify(&kernel).map_err(|error| Error::unsupported(format!("internal error: {error}")))?;
    }
    Ok(kernel)
}

impl<'p> Assembly<'p> {
    pub fn routine(&self, id: FunctionId) -> Result<Rc<Routine<'p>>> {
        if let Some(routine) = self.routines.borrow().get(&id) {
            return Ok(routine.clone());
        }
        let routine = Rc::new(Routine::parse(self.program, id)?);
        self.routines.borrow_mut().insert(id, routine.clone());
        Ok(routine)
    }

    /// Makes a function part of the kernel in its own right. It is lowered later.
    pub fn outline(&self, id: FunctionId) -> Func {
        let mut outlined = self.outlined.borrow_mut();
        Func::new(outlined.iter().position(|&other| other == id).unwrap_or_else(|| {
            outlined.push(id);
            outlined.len() - 1
        }))
    }

    fn outlined_at(&self, index: usize) -> Option<FunctionId> {
        self.outlined.borrow().get(index).copied()
    }
}

fn parameters(kernel: &ast::Function) -> Result<Vec<Parameter>> {
    let mut end = 0u64;
    let place = |parameter: &ast::Variable| {
        let size = parameter.size().filter(|_| parameter.space == StateSpace::Param);
        let size = size.ok_or_else(|| Error::malformed(format!("`{}` cannot be a parameter", parameter.name)))?;
        let offset = end.next_multiple_of(parameter.alignment().into());
        end = offset.saturating_add(size);
        if end > MAX_PARAMETER_BYTES {
            return Err(Error::malformed(format!("the parameters take more than {MAX_PARAMETER_BYTES} bytes")));
        }
        Ok(Parameter { offset: offset as u32, size: size as u32 })
    };
    kernel.params.iter().map(place).collect()
}

fn launch_bounds(kernel: &ast::Function) -> LaunchBounds {
    let mut bounds = LaunchBounds::default();
    for directive in &kernel.directives {
        let value = |axis: usize| directive.values.get(axis).map_or(1, |&value| value.try_into().unwrap_or(u32::MAX));
        let shape = [0, 1, 2].map(value);
        match directive.name {
            "maxntid" => bounds.max_threads = Some(shape.into_iter().fold(1, u32::saturating_mul)),
            "reqntid" => bounds.required_block = Some(shape),
            "reqnctapercluster" => bounds.required_cluster = Some(shape),
            "explicitcluster" => bounds.explicit_cluster = true,
            "maxclusterrank" => bounds.max_cluster_blocks = Some(shape[0]),
            _ => {}
        }
    }
    bounds
}
