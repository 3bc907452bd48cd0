//! The kernel of reverse.cu, in Rust. Take the `- 1` out, and `softwarp check` shows the read past the end.
//!
//!     rustup target add nvptx64-nvidia-cuda
//!     RUSTC_BOOTSTRAP=1 rustc kernel/reverse.rs --edition 2024 --crate-type lib --emit asm=reverse.ptx \
//!         --target nvptx64-nvidia-cuda -C target-cpu=sm_90 -O -C debuginfo=line-directives-only

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

/// # Safety
/// Both buffers have an element for each thread.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn reverse(input: *const u32, output: *mut u32) {
    // SAFETY: this runs on the device, and each index is within the block's own run.
    unsafe {
        let thread = _thread_idx_x() as usize;
        let threads = _block_dim_x() as usize;
        let start = _block_idx_x() as usize * threads;
        let number = input.add(start + threads - 1 - thread).read();
        output.add(start + thread).write(number);
    }
}
