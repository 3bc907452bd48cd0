//! A kernel of a library, and what has been worked out about it so far.

use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use softwarp_ir as ir;
use softwarp_ptx as ptx;

use super::{Library, LoadError, Resources, resources};
use crate::engine::Prepared;
use crate::{Error, Result, Tool, fresh_id, report};

pub struct Kernel {
    id: u64,
    library: Arc<Library>,
    name: String,
    c_name: CString,
    lowered: OnceLock<Result<Arc<ir::Kernel>, LoadError>>,
    instrumented: OnceLock<Arc<ir::Kernel>>,
    prepared: Mutex<Vec<Arc<Prepared>>>,
    resources: OnceLock<Resources>,
}

impl Kernel {
    pub(super) fn new(library: Arc<Library>, name: &str) -> Arc<Self> {
        Arc::new(Self {
            id: fresh_id(),
            library,
            name: name.to_owned(),
            c_name: CString::new(name).unwrap_or_default(),
            lowered: OnceLock::new(),
            instrumented: OnceLock::new(),
            prepared: Mutex::default(),
            resources: OnceLock::new(),
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn library(&self) -> &Arc<Library> {
        &self.library
    }

    /// The name in the PTX, mangled as the compiler left it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn c_name(&self) -> &CStr {
        &self.c_name
    }

    /// Fails, and says why, if the kernel cannot run here.
    pub fn ir(&self) -> Result<&Arc<ir::Kernel>> {
        self.lowered().as_ref().map_err(|LoadError { error, message }| {
            report::failure(format_args!("cannot run kernel `{}`: {message}", report::kernel_name(&self.name)));
            *error
        })
    }

    pub(super) fn lowered(&self) -> &Result<Arc<ir::Kernel>, LoadError> {
        self.lowered.get_or_init(|| self.library.lower(&self.name).map(Arc::new))
    }

    /// The PTX module that defines the kernel.
    pub fn ptx(&self) -> Result<&ptx::Module> {
        self.library.program()?.module_of(&self.name).ok_or(Error::NotFound)
    }

    /// What the kernel needs on an H100. The first call may run NVIDIA's assembler.
    pub fn resources(&self) -> Resources {
        *self.resources.get_or_init(|| resources::of(self))
    }

    pub(super) fn instrumented(&self, tool: &dyn Tool, original: &Arc<ir::Kernel>) -> Arc<ir::Kernel> {
        self.instrumented.get_or_init(|| tool.instrument(original)).clone()
    }

    /// The engines' state for `code`, which is this kernel's own or a tool's copy of it.
    pub(crate) fn prepared(&self, code: &Arc<ir::Kernel>) -> Arc<Prepared> {
        let mut prepared = self.prepared.lock();
        prepared.iter().find(|known| known.is_for(code)).cloned().unwrap_or_else(|| {
            let new = Arc::new(Prepared::new(code.clone()));
            prepared.push(new.clone());
            new
        })
    }
}
