//! The plain data that softwarp's parts exchange: the settings of a run, and the events of a device.

#![forbid(unsafe_code)]

pub mod alarm;
pub mod dropped;
pub mod events;
pub mod settings;
pub mod visible;
