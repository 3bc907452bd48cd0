//! From PTX text to IR, through the public interface.

mod common;
mod errors;
mod linking;
mod mutation;
mod scale;
mod snapshots;
mod table;
