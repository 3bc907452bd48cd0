//! The modules and functions that a context has loaded.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::{Function, Module};

/// What is loaded in a context.
#[derive(Default)]
pub struct Loaded {
    /// By library.
    pub modules: Mutex<FxHashMap<u64, Arc<Module>>>,
    /// By kernel.
    pub functions: RwLock<FxHashMap<u64, Arc<Function>>>,
}

impl Loaded {
    pub fn clear(&self) {
        self.functions.write().clear();
        self.modules.lock().clear();
    }
}
