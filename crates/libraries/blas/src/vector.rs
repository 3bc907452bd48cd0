//! The few SIMD operations that matrix-vector products need: AVX2 and AVX-512 by hand, and arrays for every other processor.

use std::array;

use crate::element::{Bf16, Element, F16, Real};

/// Some lanes of `R`, which can be loaded from as many elements `E`.
///
/// Every method requires the processor features that its implementation names.
pub(crate) trait Vector<E, R>: Copy {
    const LANES: usize;

    unsafe fn splat(value: R) -> Self;

    /// `self + a b`
    unsafe fn add_product(self, a: Self, b: Self) -> Self;

    /// This and the next two require that many lanes of valid memory.
    unsafe fn widen(elements: *const E) -> Self;

    unsafe fn load(values: *const R) -> Self;

    unsafe fn store(self, values: *mut R);
}

pub(crate) type Portable<R> = [R; 4];

impl<E: Element, R: Real> Vector<E, R> for Portable<R> {
    const LANES: usize = 4;

    #[inline(always)]
    unsafe fn splat(value: R) -> Self {
        [value; 4]
    }

    #[inline(always)]
    unsafe fn add_product(self, a: Self, b: Self) -> Self {
        array::from_fn(|lane| self[lane] + a[lane] * b[lane])
    }

    #[inline(always)]
    unsafe fn widen(elements: *const E) -> Self {
        // SAFETY: the caller's contract.
        unsafe { elements.cast::<[E; 4]>().read() }.map(E::widen)
    }

    #[inline(always)]
    unsafe fn load(values: *const R) -> Self {
        // SAFETY: the caller's contract.
        unsafe { values.cast::<Self>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, values: *mut R) {
        // SAFETY: the caller's contract.
        unsafe { values.cast::<Self>().write(self) }
    }
}

/// The elements that there are kernels for.
pub(crate) trait Streamed: Element {
    type Sum: Real;

    /// Requires AVX2, FMA and F16C.
    #[cfg(target_arch = "x86_64")]
    type Avx2: Vector<Self, Self::Sum>;

    /// Requires AVX-512F.
    #[cfg(target_arch = "x86_64")]
    type Avx512: Vector<Self, Self::Sum>;
}

macro_rules! streamed {
    ($($element:ty => $sum:ty, $avx2:ident, $avx512:ident;)*) => {$(
        impl Streamed for $element {
            type Sum = $sum;

            #[cfg(target_arch = "x86_64")]
            type Avx2 = std::arch::x86_64::$avx2;

            #[cfg(target_arch = "x86_64")]
            type Avx512 = std::arch::x86_64::$avx512;
        }
    )*};
}

streamed! {
    f64 => f64, __m256d, __m512d;
    f32 => f32, __m256, __m512;
    F16 => f32, __m256, __m512;
    Bf16 => f32, __m256, __m512;
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_op_in_unsafe_fn, reason = "each method is an intrinsic with the same contract")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Bf16, F16, Vector};

    macro_rules! vector {
        ($vector:ty, $sum:ty, $splat:ident, $fuse:ident, $load:ident, $store:ident;
            $($element:ty: |$at:ident| $widen:expr,)*
        ) => {$(
            impl Vector<$element, $sum> for $vector {
                const LANES: usize = size_of::<Self>() / size_of::<$sum>();

                #[inline(always)]
                unsafe fn splat(value: $sum) -> Self {
                    $splat(value)
                }

                #[inline(always)]
                unsafe fn add_product(self, a: Self, b: Self) -> Self {
                    $fuse(a, b, self)
                }

                #[inline(always)]
                unsafe fn widen($at: *const $element) -> Self {
                    $widen
                }

                #[inline(always)]
                unsafe fn load(values: *const $sum) -> Self {
                    $load(values)
                }

                #[inline(always)]
                unsafe fn store(self, values: *mut $sum) {
                    $store(values, self);
                }
            }
        )*};
    }

    vector! {
        __m256d, f64, _mm256_set1_pd, _mm256_fmadd_pd, _mm256_loadu_pd, _mm256_storeu_pd;
        f64: |at| _mm256_loadu_pd(at),
    }

    vector! {
        __m256, f32, _mm256_set1_ps, _mm256_fmadd_ps, _mm256_loadu_ps, _mm256_storeu_ps;
        f32: |at| _mm256_loadu_ps(at),
        F16: |at| _mm256_cvtph_ps(_mm_loadu_si128(at.cast())),
        Bf16: |at| _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(at.cast())))),
    }

    vector! {
        __m512d, f64, _mm512_set1_pd, _mm512_fmadd_pd, _mm512_loadu_pd, _mm512_storeu_pd;
        f64: |at| _mm512_loadu_pd(at),
    }

    vector! {
        __m512, f32, _mm512_set1_ps, _mm512_fmadd_ps, _mm512_loadu_ps, _mm512_storeu_ps;
        f32: |at| _mm512_loadu_ps(at),
        F16: |at| _mm512_cvtph_ps(_mm256_loadu_si256(at.cast())),
        Bf16: |at| _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(at.cast())))),
    }
}
