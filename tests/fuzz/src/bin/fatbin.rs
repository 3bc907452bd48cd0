//! Any image is refused, or gives text within the limit.
#![no_main]

use softwarp_ptx::{fatbin, limits};

libfuzzer_sys::fuzz_target!(|image: &[u8]| {
    let _ = fatbin::image_len(|length| &image[..length.min(image.len())]);
    if let Ok(text) = fatbin::extract_for(image, 90) {
        assert!(text.chars().count() <= limits::MAX_MODULE_BYTES);
    }
});
