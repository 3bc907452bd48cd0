//! Stands in front of NVIDIA's NVRTC, so that what it compiles always has PTX and line information.
//!
//! A program that asks for a cubin is given the PTX, which every call that loads a cubin takes as well. All other
//! calls go straight to NVIDIA's library.

#![allow(non_snake_case, reason = "the names are NVRTC's")]

mod nvidia;
mod options;

use std::ffi::{CStr, c_char, c_int, c_void};

use nvidia::{INTERNAL_ERROR, forward};

type Program = *mut c_void;
type Strings = *const *const c_char;

/// Exports each function as a call of NVIDIA's function of the same name, or of the name after `as`.
macro_rules! exports {
    ($($name:ident($($argument:ident: $type:ty),*) $(as $real:ident)?;)*) => {
        $(exports!(@one $name ($($argument: $type),*) $($real)? $name);)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $real:ident $($_shadowed:ident)?) => {
        /// # Safety
        /// The arguments are as NVRTC's manual requires.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the signature is that of nvrtc.h, and the caller vouches for the arguments.
            unsafe { forward!($real($($argument: $type),*) -> c_int) }.unwrap_or(INTERNAL_ERROR)
        }
    };
}

exports! {
    nvrtcGetCUBIN(program: Program, cubin: *mut c_char) as nvrtcGetPTX;
    nvrtcGetCUBINSize(program: Program, size: *mut usize) as nvrtcGetPTXSize;

    nvrtcAddNameExpression(program: Program, expression: *const c_char);
    nvrtcCreateProgram(program: *mut Program, source: *const c_char, name: *const c_char, count: c_int, headers: Strings, names: Strings);
    nvrtcDestroyProgram(program: *mut Program);
    nvrtcGetLTOIR(program: Program, code: *mut c_char);
    nvrtcGetLTOIRSize(program: Program, size: *mut usize);
    nvrtcGetLoweredName(program: Program, expression: *const c_char, name: *mut *const c_char);
    nvrtcGetNVVM(program: Program, code: *mut c_char);
    nvrtcGetNVVMSize(program: Program, size: *mut usize);
    nvrtcGetNumSupportedArchs(count: *mut c_int);
    nvrtcGetOptiXIR(program: Program, code: *mut c_char);
    nvrtcGetOptiXIRSize(program: Program, size: *mut usize);
    nvrtcGetPCHCreateStatus(program: Program);
    nvrtcGetPCHHeapSize(size: *mut usize);
    nvrtcGetPCHHeapSizeRequired(program: Program, size: *mut usize);
    nvrtcGetPTX(program: Program, ptx: *mut c_char);
    nvrtcGetPTXSize(program: Program, size: *mut usize);
    nvrtcGetProgramLog(program: Program, log: *mut c_char);
    nvrtcGetProgramLogSize(program: Program, size: *mut usize);
    nvrtcGetSupportedArchs(architectures: *mut c_int);
    nvrtcSetFlowCallback(program: Program, callback: *const c_void, payload: *mut c_void);
    nvrtcSetPCHHeapSize(size: usize);
    nvrtcVersion(major: *mut c_int, minor: *mut c_int);
}

/// # Safety
/// `given` is null or points to `count` pointers, each null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvrtcCompileProgram(program: Program, count: c_int, given: Strings) -> c_int {
    // SAFETY: the caller vouches for the array and its strings.
    let rewritten = unsafe { read_strings(count, given) }.map(|given| options::rewrite(&given));
    let pointers = rewritten.as_ref().map(|options| Vec::from_iter(options.iter().map(|option| option.as_ptr())));
    // NVIDIA's library is left to refuse options that cannot be read.
    let (count, options) = pointers.as_ref().map_or((count, given), |list| (list.len() as c_int, list.as_ptr()));
    // SAFETY: the signature is that of nvrtc.h, and the options outlive the call.
    unsafe { forward!(nvrtcCompileProgram(program: Program, count: c_int, options: Strings) -> c_int) }
        .unwrap_or(INTERNAL_ERROR)
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcGetErrorString(result: c_int) -> *const c_char {
    // SAFETY: the signature is that of nvrtc.h, and any value is allowed.
    unsafe { forward!(nvrtcGetErrorString(result: c_int) -> *const c_char) }.unwrap_or(c"NVRTC is missing".as_ptr())
}

/// # Safety
/// As for [`nvrtcCompileProgram`].
unsafe fn read_strings<'a>(count: c_int, strings: Strings) -> Option<Vec<&'a CStr>> {
    let read = |index| {
        // SAFETY: the index is below `count`, and a pointer that is not null is to a C string.
        unsafe { strings.as_ref().and_then(|_| (*strings.add(index)).as_ref()).map(|text| CStr::from_ptr(text)) }
    };
    (0..usize::try_from(count).ok()?).map(read).collect()
}
