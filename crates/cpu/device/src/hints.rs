//! Attributes of streams and kernel nodes that tune a GPU's caches and scheduler, and mean nothing to a CPU.

/// The bytes of an attribute's value, in the layout that both APIs use.
pub type HintValue = [u32; 16];

/// They are kept so that a program reads back what it set.
#[derive(Clone, Debug, Default)]
pub struct Hints(Vec<(u32, HintValue)>);

impl Hints {
    pub fn get(&self, id: u32) -> Option<HintValue> {
        self.0.iter().find(|&&(key, _)| key == id).map(|&(_, value)| value)
    }

    pub fn set(&mut self, id: u32, value: HintValue) {
        self.0.retain(|&(key, _)| key != id);
        self.0.push((id, value));
    }
}
