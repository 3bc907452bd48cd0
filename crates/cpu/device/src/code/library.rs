//! Libraries: images of GPU code, and the program that their PTX links into.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use softwarp_lower::{self as lower, ErrorKind, Program};
use softwarp_ptx::{self as ptx, fatbin};

use super::{Kernel, linker};
use crate::{Allocation, Error, Platform, Result, Tool, ensure, fresh_id, report};

/// The newest PTX that is accepted. Minor versions add little, so this is a few ahead of CUDA 13.0's.
const NEWEST_VERSION: (u32, u32) = (9, 5);

/// Up to this much PTX, every kernel is checked when it is loaded, as a driver does. Past it, each is at its first use.
const EAGER_BYTES: usize = 64 << 10;

pub struct Library {
    id: u64,
    /// Empty if the library was loaded at once.
    images: Vec<&'static [u8]>,
    linked: OnceLock<Result<Linked, LoadError>>,
    kernels: Mutex<FxHashMap<String, Arc<Kernel>>>,
    /// Managed variables, which all contexts share, by their index in the program.
    pub(super) managed: Mutex<FxHashMap<usize, Arc<Allocation>>>,
}

struct Linked {
    program: Program,
    /// Why one of several images was left out, which explains a kernel that is then missing.
    omission: Option<LoadError>,
}

/// The status that the hardware gives, and a sentence for the user or for a log.
#[derive(Clone, Debug)]
pub struct LoadError {
    pub error: Error,
    pub message: String,
}

impl Library {
    /// The fat binaries of a program, of which nothing is read until it is needed.
    pub fn deferred(images: Vec<&'static [u8]>) -> Arc<Self> {
        Self::new(images, OnceLock::new())
    }

    /// A program's images that cannot be read. That is reported when one of their kernels is used.
    pub fn broken(error: LoadError) -> Arc<Self> {
        Self::new(Vec::new(), OnceLock::from(Err(error)))
    }

    /// Links fat binaries, cubins or PTX texts now.
    pub fn load(images: &[&[u8]]) -> Result<Arc<Self>, LoadError> {
        let linked = link(images)?;
        let bytes: usize = linked.program.modules().iter().map(|module| module.text().len()).sum();
        let names: Vec<String> = linked.program.kernel_names().map(str::to_owned).collect();
        let library = Self::new(Vec::new(), OnceLock::from(Ok(linked)));
        let refusal = names.iter().take_while(|_| bytes <= EAGER_BYTES).find_map(|name| {
            library.declare(name).lowered().as_ref().err().filter(|error| error.error == Error::InvalidPtx).cloned()
        });
        if let Some(refusal) = refusal {
            library.unload();
            return Err(refusal);
        }
        Ok(library)
    }

    fn new(images: Vec<&'static [u8]>, linked: OnceLock<Result<Linked, LoadError>>) -> Arc<Self> {
        Arc::new(Self { id: fresh_id(), images, linked, kernels: Mutex::default(), managed: Mutex::default() })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Fails, and says why, if deferred images turn out to be unusable.
    pub fn program(&self) -> Result<&Program> {
        self.linked().map(|linked| &linked.program).map_err(|error| error.report())
    }

    fn linked(&self) -> Result<&Linked, &LoadError> {
        self.linked.get_or_init(|| link(&self.images)).as_ref()
    }

    pub(super) fn lower(&self, name: &str) -> Result<softwarp_ir::Kernel, LoadError> {
        let linked = self.linked().map_err(LoadError::clone)?;
        match &linked.omission {
            Some(omission) if !linked.program.has_kernel(name) => Err(omission.clone()),
            _ => Ok(linked.program.lower(name)?),
        }
    }

    /// The kernel of this name, which the caller knows to be in the library. Nothing is unpacked.
    pub fn declare(self: &Arc<Self>, name: &str) -> Arc<Kernel> {
        self.kernels.lock().entry(name.to_owned()).or_insert_with(|| Kernel::new(self.clone(), name)).clone()
    }

    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Arc<Kernel>> {
        ensure(self.program()?.has_kernel(name), Error::NotFound)?;
        Ok(self.declare(name))
    }

    pub fn kernels(self: &Arc<Self>) -> Result<Vec<Arc<Kernel>>> {
        Ok(self.program()?.kernel_names().map(|name| self.declare(name)).collect())
    }

    /// Unloads the library from every context, after their work. Its kernels cease to exist.
    pub fn unload(&self) {
        if let Ok(platform) = Platform::get() {
            for context in platform.contexts().iter() {
                context.unload(self);
            }
            for (_, variable) in self.managed.lock().drain() {
                platform.memory().discard(&variable);
            }
        }
        self.kernels.lock().clear();
    }
}

fn link(images: &[&[u8]]) -> Result<Linked, LoadError> {
    let mut modules = Vec::new();
    let mut omission = None;
    for image in images {
        match fatbin::extract(image) {
            Ok(text) => modules.extend(linker::split(text).into_iter().map(index).collect::<Result<Vec<_>, _>>()?),
            Err(error @ (fatbin::Error::NoPtx | fatbin::Error::TooNew { .. })) => omission = Some(error.into()),
            Err(error) => return Err(error.into()),
        }
    }
    match omission {
        Some(omission) if modules.is_empty() => Err(omission),
        omission => Ok(Linked { program: Program::link(modules)?, omission }),
    }
}

pub(super) fn index(text: String) -> Result<ptx::Module, LoadError> {
    if !text.contains(".version") {
        return Err(LoadError::new(Error::InvalidImage, "the image is not a fat binary, a cubin or PTX"));
    }
    let mut module = ptx::Module::index(text);
    if Platform::get().ok().and_then(Platform::tool).is_some_and(Tool::wants_loads_as_written) {
        module = module.and_then(ptx::Module::without_widened_loads);
    }
    let module = module.map_err(|error| LoadError::new(Error::InvalidPtx, error))?;
    let (major, minor) = module.version();
    let (newest_major, newest_minor) = NEWEST_VERSION;
    if module.version() > NEWEST_VERSION {
        let message =
            format!("the PTX has version {major}.{minor}, and the newest known is {newest_major}.{newest_minor}");
        return Err(LoadError::new(Error::UnsupportedPtxVersion, message));
    }
    if module.architecture() > fatbin::DEFAULT_ARCHITECTURE {
        let too_new = fatbin::Error::TooNew { oldest: module.architecture(), device: fatbin::DEFAULT_ARCHITECTURE };
        return Err(LoadError::new(Error::InvalidPtx, too_new));
    }
    Ok(module)
}

impl LoadError {
    pub fn new(error: Error, message: impl ToString) -> Self {
        Self { error, message: message.to_string() }
    }

    /// Whether a GPU might have loaded the code, so that the failure is softwarp's and not the program's.
    pub fn is_unsupported(&self) -> bool {
        matches!(self.error, Error::NoBinary | Error::NotSupported)
    }

    /// Reports this as a failure of the run, and gives its status.
    pub fn report(&self) -> Error {
        report::failure(&self.message);
        self.error
    }
}

impl From<fatbin::Error> for LoadError {
    fn from(error: fatbin::Error) -> Self {
        let status = match error {
            fatbin::Error::NoPtx | fatbin::Error::TooNew { .. } => Error::NoBinary,
            fatbin::Error::Damaged(_) => Error::InvalidImage,
            fatbin::Error::TooLarge => Error::NotSupported,
        };
        Self::new(status, error)
    }
}

impl From<lower::Error> for LoadError {
    fn from(error: lower::Error) -> Self {
        let status = match error.kind {
            ErrorKind::Malformed | ErrorKind::Undefined => Error::InvalidPtx,
            ErrorKind::Unsupported => Error::NotSupported,
        };
        Self::new(status, error)
    }
}
