//! What all the functions of one kernel share while they are lowered.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use softwarp_ir::{Entity, Func, Parameter};
use softwarp_ptx::ast;

use crate::Result;
use crate::locations::Locations;
use crate::program::{FunctionId, Program};
use crate::routine::Routine;
use crate::variables::Variables;

/// Gives the counter that an instruction adds to.
pub(crate) type Marker<'a> = &'a dyn Fn(&ast::Instruction) -> u32;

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

impl<'p> Assembly<'p> {
    pub fn new(
        program: &'p Program,
        entry: Rc<Routine<'p>>,
        parameters: Vec<Parameter>,
        marker: Option<Marker<'p>>,
    ) -> Self {
        Self {
            program,
            marker,
            parameters,
            variables: RefCell::default(),
            locations: RefCell::default(),
            statements: 0.into(),
            outlined: vec![entry.id].into(),
            routines: RefCell::new([(entry.id, entry)].into_iter().collect()),
        }
    }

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

    pub fn outlined_at(&self, index: usize) -> Option<FunctionId> {
        self.outlined.borrow().get(index).copied()
    }
}
