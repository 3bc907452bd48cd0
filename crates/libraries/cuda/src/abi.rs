//! The program's pointers, as types that are safe to use.
//!
//! Values of these types come only from C callers, as arguments or as fields of their structures. The API's contract
//! makes each either null, which is refused here, or valid for what the function documents. An array is as long as the
//! argument that the API gives for its length, and only that may be passed to `slice`, `set_all` and `set_text`. Any
//! other way to a further element, or to another type, is `unsafe`.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

pub use softwarp_abi::launch::Dim3;
use softwarp_device::{Error, Result, ensure};

/// A pointer to something that a function reads.
#[repr(transparent)]
pub struct In<T>(*const T);

/// A pointer to something that a function writes, and may read first.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// A string that ends in NUL.
pub type Text = In<c_char>;

macro_rules! pointer_basics {
    ($($pointer:ident),*) => {$(
        impl<T> Clone for $pointer<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $pointer<T> {}

        impl<T> Default for $pointer<T> {
            fn default() -> Self {
                Self(ptr::null_mut())
            }
        }

        impl<T> $pointer<T> {
            pub fn is_null(self) -> bool {
                self.0.is_null()
            }

            pub fn address(self) -> u64 {
                self.0 as u64
            }

            /// The same pointer, where another argument says what it points to.
            ///
            /// # Safety
            /// The API must require it to be null, or valid for a `U`.
            pub unsafe fn cast<U>(self) -> $pointer<U> {
                $pointer(self.0.cast())
            }

            /// Fails if it is null.
            pub fn required(self) -> Result<Self> {
                ensure(!self.is_null(), Error::InvalidValue).map(|()| self)
            }

            pub fn get(self) -> Result<T>
            where
                T: Copy,
            {
                // SAFETY: it is not null, so it is valid by the module's contract.
                Ok(unsafe { self.required()?.0.read_unaligned() })
            }

            /// The pointer to an element of the array that starts here.
            ///
            /// # Safety
            /// The API must require it to be null, or to start an array that has this element.
            pub unsafe fn at(self, index: usize) -> Self {
                if self.is_null() { self } else { Self(self.0.wrapping_add(index)) }
            }
        }
    )*};
}

pointer_basics!(In, Out);

impl<T> In<T> {
    /// A pointer of ours, for a structure that the program reads.
    ///
    /// # Safety
    /// It must stay valid for as long as the API documents.
    pub unsafe fn lend(pointer: *const T) -> Self {
        Self(pointer)
    }

    /// The array that starts here. An empty one may be null.
    pub fn slice(&self, length: usize) -> Result<&[T]> {
        if length == 0 {
            return Ok(&[]);
        }
        ensure(self.0.is_aligned() && length <= isize::MAX as usize / size_of::<T>().max(1), Error::InvalidValue)?;
        // SAFETY: it is aligned and not null, so it is valid by the module's contract.
        Ok(unsafe { slice::from_raw_parts(self.required()?.0, length) })
    }
}

impl Text {
    pub fn c_str(&self) -> Result<&CStr> {
        // SAFETY: it is not null, so it is a string by the module's contract.
        Ok(unsafe { CStr::from_ptr(self.required()?.0) })
    }

    pub fn path(&self) -> Result<&Path> {
        Ok(Path::new(OsStr::from_bytes(self.c_str()?.to_bytes())))
    }

    pub fn string(&self) -> Result<String> {
        Ok(self.c_str()?.to_string_lossy().into_owned())
    }
}

impl<T> Out<T> {
    /// A pointer that the program gave in an earlier call.
    ///
    /// # Safety
    /// The API must require it to be valid still.
    pub unsafe fn lend(pointer: *mut T) -> Self {
        Self(pointer)
    }

    pub fn set(self, value: T) -> Result<()> {
        // SAFETY: it is not null, so it is valid by the module's contract.
        unsafe { self.required()?.0.write_unaligned(value) };
        Ok(())
    }

    /// Sets it to what `make` gives, and does not call `make` if it is null.
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        self.required()?.set(make()?)
    }

    /// For a result that the program may decline with a null pointer.
    pub fn offer(self, value: T) {
        // Null is the only failure.
        let _ = self.set(value);
    }

    /// Writes consecutive elements.
    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Result<()> {
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: the array has room for the values, by the module's contract.
            unsafe { self.at(index) }.set(value)?;
        }
        Ok(())
    }
}

impl Out<c_char> {
    /// Writes as much of `text` as fits in `capacity` bytes with a NUL after it.
    pub fn set_text(self, text: &str, capacity: usize) -> Result<()> {
        let room = capacity.checked_sub(1).ok_or(Error::InvalidValue)?;
        self.set_all(text.bytes().take(room).chain([0]).map(|byte| byte as c_char))
    }
}
