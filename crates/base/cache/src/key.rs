//! The names of cache entries: a SHA-256 of everything that an entry depends on.

use std::fmt;
use std::hash::{Hash, Hasher};

use sha2::{Digest, Sha256};

/// Collects what an entry depends on. Anything that implements [`Hash`] can go in.
#[derive(Clone, Debug, Default)]
pub struct Key(Sha256);

impl Key {
    pub fn new() -> Self {
        Self::default()
    }

    /// The key with one more ingredient.
    #[must_use]
    pub fn with(mut self, value: impl Hash) -> Self {
        value.hash(&mut self);
        self
    }
}

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.clone().finalize()[..8].iter().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
}

/// The first 160 bits in hexadecimal, which serve as a file name.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.clone().finalize()[..20].iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_boundary_between_ingredients_counts() {
        let name = |first: &str, second: &str| Key::new().with(first).with(second).to_string();
        assert_eq!(name("ab", "c"), name("ab", "c"));
        assert_ne!(name("ab", "c"), name("a", "bc"));
    }
}
