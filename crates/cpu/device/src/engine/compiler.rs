//! The JIT compiler of the process.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use softwarp_cache::Cache;
use softwarp_ir as ir;
use softwarp_jit::{Compiler, Variant};
use softwarp_semantics::Executable;

use crate::report;

/// Read while a kernel is compiled. False once the process has begun to end, when LLVM's destructors run.
static MAY_COMPILE: RwLock<bool> = RwLock::new(true);

/// Waits for the compiler, and leaves the kernels that are still to come to the interpreter.
pub fn stop_compiling() {
    *MAY_COMPILE.write() = false;
}

/// The compiler, loaded when the first kernel needs it.
pub struct Jit {
    llvm: Option<PathBuf>,
    cache: Option<Cache>,
    compiler: OnceLock<std::result::Result<Compiler, String>>,
}

impl Jit {
    pub fn new(llvm: Option<PathBuf>, cache: Option<Cache>) -> Self {
        Self { llvm, cache, compiler: OnceLock::new() }
    }

    pub fn compile(
        &self,
        kernel: &Arc<ir::Kernel>,
        variant: Variant,
    ) -> std::result::Result<Arc<dyn Executable>, String> {
        let may_compile = MAY_COMPILE.read();
        if !*may_compile {
            return Ok(softwarp_interp::prepare(kernel.clone()));
        }
        let load = || {
            let llvm = self.llvm.as_ref().ok_or("no LLVM was found; `softwarp doctor` says how to get it")?;
            Compiler::new(llvm, self.cache.clone()).map_err(|error| error.to_string())
        };
        let compiler = self.compiler.get_or_init(load).as_ref().map_err(Clone::clone);
        let compiled =
            compiler.and_then(|compiler| compiler.compile(kernel, variant).map_err(|error| error.to_string()));
        compiled.map_err(|cause| format!("kernel {} cannot be compiled: {cause}", report::kernel_name(&kernel.name)))
    }
}
