//! A kernel for `examples/rust` that reads past the end. `overrun.ptx` is what rustc 1.95 made of it, by the command in
//! `examples/rust/kernel/reverse.rs`; it is kept so that the tests need no second Rust target.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn reverse(input: *const u32, output: *mut u32) {
    unsafe {
        let (thread, threads) = (_thread_idx_x() as usize, _block_dim_x() as usize);
        let start = _block_idx_x() as usize * threads;
        let number = input.add(start + threads - thread).read(); // finding: out-of-bounds
        output.add(start + thread).write(number);
    }
}
