//! The driver API, `libcuda`.

mod context;
mod copy;
mod device;
mod graph;
mod launch;
mod link;
mod logs;
mod mapping;
mod memory;
mod module;
mod refused;
mod shared;
mod signal;
mod stepwise;
mod tensor_map;

use crate::export::Section;
use crate::texture;

pub const SECTIONS: &[Section] = &[
    ("Devices and errors", device::EXPORTS),
    ("The log of errors", logs::EXPORTS),
    ("Contexts", context::EXPORTS),
    ("Modules and kernels", module::EXPORTS),
    ("Linking", link::EXPORTS),
    ("Launches, functions and occupancy", launch::EXPORTS),
    ("Launches in several steps", stepwise::EXPORTS),
    ("Memory and pointers", memory::EXPORTS),
    ("Virtual memory", mapping::EXPORTS),
    ("Copies and fills", copy::EXPORTS),
    ("Copies in two and three dimensions, and with arrays", texture::driver_copy::EXPORTS),
    ("Arrays, textures and surfaces", texture::driver::EXPORTS),
    ("Tensor maps", tensor_map::EXPORTS),
    ("Waiting for and writing values", signal::EXPORTS),
    ("Graphs and capture", graph::EXPORTS),
    ("Functions that behave as their twins in the runtime API do", shared::EXPORTS),
    ("Everything else", refused::EXPORTS),
];
