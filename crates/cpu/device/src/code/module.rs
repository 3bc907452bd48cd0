//! Modules: a library loaded into a context, with that context's copy of its variables.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use softwarp_lower::Global;
use softwarp_protocol::events::MemoryKind;

use super::{Function, Kernel, Library};
use crate::memory::Request;
use crate::{Allocation, Context, Error, Result, fresh_id};

pub struct Module {
    id: u64,
    library: Arc<Library>,
    context: Weak<Context>,
    /// In the order of the program's globals.
    variables: Vec<Arc<Allocation>>,
    /// Their positions, by the names that the IR uses.
    positions: FxHashMap<String, usize>,
}

/// What is loaded in a context.
#[derive(Default)]
pub struct Loaded {
    /// By library.
    modules: Mutex<FxHashMap<u64, Arc<Module>>>,
    /// By kernel.
    functions: RwLock<FxHashMap<u64, Arc<Function>>>,
}

impl Loaded {
    pub fn clear(&self) {
        self.functions.write().clear();
        self.modules.lock().clear();
    }
}

impl Context {
    /// This context's module of `library`, which the first call loads.
    pub fn module(self: &Arc<Self>, library: &Arc<Library>) -> Result<Arc<Module>> {
        self.check()?;
        let mut modules = self.loaded.modules.lock();
        if let Some(module) = modules.get(&library.id()) {
            return Ok(module.clone());
        }
        let module = Arc::new(Module::load(self, library)?);
        modules.insert(library.id(), module.clone());
        Ok(module)
    }

    /// This context's function for `kernel`, which the first call lowers and loads.
    pub fn function(self: &Arc<Self>, kernel: &Arc<Kernel>) -> Result<Arc<Function>> {
        if let Some(function) = self.loaded.functions.read().get(&kernel.id()) {
            return Ok(function.clone());
        }
        let ir = kernel.ir()?.clone();
        let function = Function::new(kernel.clone(), ir, self.module(kernel.library())?, self.generation());
        Ok(self.loaded.functions.write().entry(kernel.id()).or_insert(function).clone())
    }

    pub(super) fn unload(&self, library: &Library) {
        let Some(module) = self.loaded.modules.lock().remove(&library.id()) else { return };
        self.loaded.functions.write().retain(|_, function| function.module().id != module.id);
        // The sticky error is not this call's to report.
        let _ = self.drain();
        module.discard_variables(self);
    }
}

impl Module {
    fn load(context: &Arc<Context>, library: &Arc<Library>) -> Result<Self> {
        let globals = library.program()?.globals();
        let mut module = Self {
            id: fresh_id(),
            library: library.clone(),
            context: Arc::downgrade(context),
            variables: Vec::with_capacity(globals.len()),
            positions: globals.iter().map(|global| global.name.clone()).zip(0..).collect(),
        };
        module.create_variables(context, globals).inspect_err(|_| module.discard_variables(context))?;
        Ok(module)
    }

    fn create_variables(&mut self, context: &Arc<Context>, globals: &[Global]) -> Result<()> {
        let mut managed = self.library.managed.lock();
        let mut created = Vec::new();
        for (index, global) in globals.iter().enumerate() {
            if let Some(shared) = managed.get(&index) {
                self.variables.push(shared.clone());
                continue;
            }
            let kind = if global.managed { MemoryKind::Managed } else { MemoryKind::Device };
            let align = global.align.into();
            let variable = Some(global.symbol.as_str().into());
            let request = Request { align, variable, zeroed: true, ..Request::new(kind, global.size) };
            self.variables.push(context.allocate_with(request)?);
            created.push(index);
        }
        for index in created {
            self.initialise(context, &globals[index], &self.variables[index])?;
            if globals[index].managed {
                managed.insert(index, self.variables[index].clone());
            }
        }
        Ok(())
    }

    fn initialise(&self, context: &Context, global: &Global, variable: &Allocation) -> Result<()> {
        let place = context.platform().memory().translate(variable.address, variable.size)?;
        // SAFETY: the variable is mapped, and no kernel or copy knows of it yet.
        let bytes = unsafe { std::slice::from_raw_parts_mut(place, variable.size as usize) };
        bytes[..global.initial.len()].copy_from_slice(&global.initial);
        for relocation in &global.relocations {
            relocation.apply(bytes, self.variables[relocation.target].address);
        }
        Ok(())
    }

    fn discard_variables(&self, context: &Context) {
        let own = self.variables.iter().filter(|variable| variable.kind != MemoryKind::Managed);
        for variable in own {
            context.platform().memory().discard(variable);
        }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn library(&self) -> &Arc<Library> {
        &self.library
    }

    pub fn context(&self) -> Result<Arc<Context>> {
        self.context.upgrade().ok_or(Error::ContextIsDestroyed)
    }

    /// Whether neither it nor its context has been unloaded, reset or destroyed.
    pub fn is_loaded(&self) -> bool {
        let is_here = |module: &Arc<Self>| module.id == self.id;
        self.context().is_ok_and(|context| context.loaded.modules.lock().get(&self.library.id()).is_some_and(is_here))
    }

    /// The global, constant or managed variable with this name in the PTX.
    pub fn variable(&self, symbol: &str) -> Result<&Arc<Allocation>> {
        let by_symbol = || self.variables.iter().find(|variable| variable.variable.as_deref() == Some(symbol));
        self.positions.get(symbol).map(|&index| &self.variables[index]).or_else(by_symbol).ok_or(Error::NotFound)
    }

    pub fn function(&self, name: &str) -> Result<Arc<Function>> {
        self.context()?.function(&self.library.kernel(name)?)
    }
}
