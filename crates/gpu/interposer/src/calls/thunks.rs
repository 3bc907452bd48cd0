//! Entry points that can stand before any function of CUDA's that returns a status, whatever its parameters.
//!
//! Integers and pointers fill their registers and then the stack, and floats have registers of their own. So a
//! function that takes more of each than any of CUDA's does, and passes them all on, passes on any call. The surplus is
//! whatever those registers and the caller's frame happen to hold. A thunk says which it is in the last float.

use std::arch::naked_asm;
use std::sync::OnceLock;

use crate::driver::Status;

pub const COUNT: usize = 2048;

/// Bytes from one thunk to the next.
const SIZE: u64 = 32;

/// Is given the thunk's number, and the means to make the call of the function at an address.
type Handler = fn(usize, &dyn Fn(u64) -> Status) -> Status;

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// The address of a thunk. All of them have the handler that was named first.
pub fn address(number: usize, handler: Handler) -> u64 {
    HANDLER.get_or_init(|| handler);
    first() + number as u64 * SIZE
}

pub fn holds(address: u64) -> bool {
    address.wrapping_sub(first()) < COUNT as u64 * SIZE
}

fn first() -> u64 {
    (table as *const () as u64).next_multiple_of(SIZE)
}

/// Each thunk puts an address within itself in the fourth float's register, by way of one that no call uses.
#[unsafe(naked)]
extern "C" fn table() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".rept {count}", ".balign {size}", "lea r11, [rip]", "movq xmm3, r11", "jmp {forward}", ".endr",
        count = const COUNT, size = const SIZE, forward = sym forward,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".rept {count}", ".balign {size}", "adr x16, .", "fmov d3, x16", "b {forward}", ".endr",
        count = const COUNT, size = const SIZE, forward = sym forward,
    );
}

macro_rules! forward {
    ($($word:ident)*) => {
        extern "C" fn forward($($word: u64,)* x: f64, y: f64, z: f64, thunk: f64) -> Status {
            type Function = unsafe extern "C" fn($($word: u64,)* f64, f64, f64) -> Status;
            // SAFETY: the handler gives the address of the function that the program called, which gets its arguments
            // where the program put them.
            let call = |address| unsafe { std::mem::transmute::<u64, Function>(address)($($word,)* x, y, z) };
            HANDLER.wait()(((thunk.to_bits() - first()) / SIZE) as usize, &call)
        }
    };
}

// The longest list of parameters, that of `cublasGemmStridedBatchedEx`, has 23.
forward!(w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17 w18 w19 w20 w21 w22 w23 w24 w25 w26 w27);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thunk_knows_its_number_and_passes_on_every_kind_of_argument() {
        type Function = extern "C" fn(f32, Small, u8, Large, f64, u64, u64, u64, u64, u64, u64, u32) -> Status;
        #[repr(C)]
        struct Large([u64; 8]);
        #[repr(C)]
        struct Small([u32; 3]);
        extern "C" fn sum(
            x: f32,
            d: Small,
            a: u8,
            l: Large,
            y: f64,
            _: u64,
            _: u64,
            _: u64,
            _: u64,
            _: u64,
            b: u64,
            c: u32,
        ) -> Status {
            (x as u32) + d.0[2] + u32::from(a) + l.0[7] as u32 + (y as u32) + b as u32 + c
        }
        let thunk = address(1000, |number, call| call(sum as *const () as u64) + number as u32);
        // SAFETY: the thunk stands before a function of this type.
        let thunk = unsafe { std::mem::transmute::<u64, Function>(thunk) };
        assert_eq!(thunk(1.0, Small([0, 0, 2]), 4, Large([8; 8]), 16.0, 0, 0, 0, 0, 0, 32, 64), 1127);
    }
}
