//! The cards that softwarp knows, as data.
//!
//! A [`Card`] is one file in `cards`, which `record/card.cu` prints on the real thing, or is filled in from a driver.
//! It answers for its [`Attribute`]s, for the code that it runs ([`Architecture`]) and for [`occupancy`].

#![forbid(unsafe_code)]

mod architecture;
mod attribute;
mod card;
mod catalogue;
pub mod occupancy;
mod rates;

pub use architecture::Architecture;
pub use attribute::Attribute;
pub use card::{Card, Clusters, DefaultLimits, Multiprocessor, Origin};
pub use catalogue::{UnknownCard, VARIABLE};
pub use rates::Rates;
