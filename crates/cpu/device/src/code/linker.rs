//! Images that hold several PTX modules, to be linked when they are loaded.

use softwarp_ptx::fatbin;

use super::{Library, LoadError};

/// Such an image is text that starts with this line, and has a form feed before each module.
const HEADER: &str = "// softwarp linked image, version 1\n";
const SEPARATOR: char = '\u{c}';

#[derive(Default)]
pub struct Linker {
    modules: Vec<String>,
}

impl Linker {
    /// Adds the PTX of a fat binary, a cubin or a text.
    pub fn add(&mut self, image: &[u8]) -> Result<(), LoadError> {
        for text in split(fatbin::extract(image)?) {
            let module = super::library::index(text)?;
            self.modules.push(module.text().replace([SEPARATOR, '\0'], " "));
        }
        Ok(())
    }

    /// An image of all that was added, which ends in NUL, if that links.
    pub fn complete(&self) -> Result<Vec<u8>, LoadError> {
        let mut image = HEADER.to_owned();
        for module in &self.modules {
            image.push(SEPARATOR);
            image.push_str(module);
        }
        Library::load(&[image.as_bytes()])?.unload();
        image.push('\0');
        Ok(image.into_bytes())
    }
}

/// The modules in a text, which is most often just one.
pub(super) fn split(text: String) -> Vec<String> {
    match text.strip_prefix(HEADER) {
        Some(modules) => modules.split(SEPARATOR).skip(1).map(str::to_owned).collect(),
        None => vec![text],
    }
}
