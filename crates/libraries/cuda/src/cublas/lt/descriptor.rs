//! The descriptors of cuBLASLt: three kinds of object, each a table of numbered attributes.

use std::sync::Arc;

use parking_lot::Mutex;
use softwarp_device::fresh_id;

use crate::abi::{In, Out};
use crate::cublas::status::{Result, Status, valid};
use crate::handle::{Handle, objects};

/// An attribute's number, its size in bytes and its first value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Attribute(u32, usize, u64);

/// Declares the attributes of a kind of descriptor, and lists them in `ALL`.
macro_rules! attributes {
    ($($name:ident = $number:literal: $type:ty $(= $first:expr)?,)*) => {
        use super::Attribute;

        $(pub const $name: Attribute = Attribute($number, size_of::<$type>(), 0 $(+ $first)?);)*
        pub const ALL: &[Attribute] = &[$($name),*];
    };
}

/// The first value of a type that follows another's.
pub const SAME_TYPE: u64 = u32::MAX as u64;

pub mod layout {
    attributes! {
        TYPE = 0: u32, ORDER = 1: u32, ROWS = 2: u64, COLUMNS = 3: u64, LEADING = 4: i64, BATCH_COUNT = 5: i32 = 1,
        BATCH_STRIDE = 6: i64, PLANE_OFFSET = 7: i64, IS_LISTED = 8: u32,
    }
}

pub mod matmul {
    attributes! {
        COMPUTE_TYPE = 0: u32, SCALE_TYPE = 1: u32, POINTER_MODE = 2: u32, TRANSA = 3: u32, TRANSB = 4: u32,
        TRANSC = 5: u32, FILL_MODE = 6: u32 = 2, EPILOGUE = 7: u32 = 1, BIAS = 8: u64, BIAS_STRIDE = 10: i64,
        AUX = 11: u64, AUX_LEADING = 12: i64, AUX_STRIDE = 13: i64, ALPHA_STRIDE = 14: i64, MULTIPROCESSORS = 15: i32,
        A_SCALE = 17: u64, B_SCALE = 18: u64, C_SCALE = 19: u64, D_SCALE = 20: u64, D_MAXIMUM = 21: u64,
        AUX_TYPE = 22: u32 = super::SAME_TYPE, AUX_SCALE = 23: u64, AUX_MAXIMUM = 24: u64, FAST_SUMS = 25: u8,
        BIAS_TYPE = 26: u32 = super::SAME_TYPE, A_SCALE_MODE = 31: u32, B_SCALE_MODE = 32: u32, C_SCALE_MODE = 33: u32,
        D_SCALE_MODE = 34: u32, AUX_SCALE_MODE = 35: u32, OUT_SCALE = 36: u64, OUT_SCALE_MODE = 37: u32,
        EMULATION = 38: u64,
    }
}

pub mod preference {
    attributes! {
        SEARCH_MODE = 0: u32, WORKSPACE = 1: u64, REDUCTIONS = 3: u32 = 7, A_ALIGNMENT = 5: u32 = 256,
        B_ALIGNMENT = 6: u32 = 256, C_ALIGNMENT = 7: u32 = 256, D_ALIGNMENT = 8: u32 = 256, WAVES = 9: f32,
        IMPLEMENTATIONS = 12: u64 = u64::MAX,
    }
}

type AttributeTable = &'static [Attribute];

pub struct Descriptor {
    id: u64,
    values: Mutex<Values>,
}

/// A descriptor as it was at one time.
#[derive(Clone)]
pub struct Values {
    kind: AttributeTable,
    values: Vec<u64>,
}

objects! { Descriptor => InvalidValue, }

impl Descriptor {
    fn id(&self) -> u64 {
        self.id
    }
}

impl Values {
    /// Fails unless the handle names a descriptor of this kind.
    pub fn of(handle: Handle<Descriptor>, kind: AttributeTable) -> Result<Self> {
        let values = handle.get()?.values.lock().clone();
        valid(values.kind == kind).map(|()| values)
    }

    pub fn get(&self, attribute: Attribute) -> u64 {
        self.kind.iter().position(|&known| known == attribute).map_or(0, |index| self.values[index])
    }
}

fn create(handle: Out<Handle<Descriptor>>, kind: AttributeTable, given: &[(Attribute, u64)]) -> Result<()> {
    let first =
        |attribute: &Attribute| given.iter().find(|(which, _)| which == attribute).map_or(attribute.2, |given| given.1);
    let values = Mutex::new(Values { kind, values: kind.iter().map(first).collect() });
    Ok(handle.set_with(|| Ok(Handle::own(Arc::new(Descriptor { id: fresh_id(), values }))))?)
}

fn destroy(handle: Handle<Descriptor>, kind: AttributeTable) -> Result<()> {
    if handle.bits() != 0 {
        Values::of(handle, kind)?;
        handle.take()?;
    }
    Ok(())
}

/// The position and size of an attribute.
fn find(handle: Handle<Descriptor>, kind: AttributeTable, number: u32) -> Result<(usize, usize)> {
    Values::of(handle, kind)?;
    let index = kind.iter().position(|attribute| attribute.0 == number).ok_or(Status::InvalidValue)?;
    Ok((index, kind[index].1))
}

fn set(handle: Handle<Descriptor>, kind: AttributeTable, number: u32, value: In<u8>, size: usize) -> Result<()> {
    let (index, own_size) = find(handle, kind, number)?;
    valid(size == own_size)?;
    handle.get()?.values.lock().values[index] =
        value.slice(size)?.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    Ok(())
}

/// With a size of 0, it tells only the size that is needed.
fn get(
    handle: Handle<Descriptor>,
    kind: AttributeTable,
    number: u32,
    value: Out<u8>,
    size: usize,
    written: Out<usize>,
) -> Result<()> {
    let (index, own_size) = find(handle, kind, number)?;
    valid(size == own_size || (size == 0 && !written.is_null()))?;
    written.offer(own_size);
    Ok(value.set_all(Values::of(handle, kind)?.values[index].to_le_bytes().into_iter().take(size))?)
}

library_api!(
    fn cublasLtMatrixLayoutCreate(
        handle: Out<Handle<Descriptor>>,
        ty: u32,
        rows: u64,
        columns: u64,
        leading: u64,
    ) -> Result<()> {
        use layout::*;
        create(handle, ALL, &[(TYPE, ty.into()), (ROWS, rows), (COLUMNS, columns), (LEADING, leading)])
    }

    fn cublasLtMatmulDescCreate(handle: Out<Handle<Descriptor>>, computed: u32, scale_type: u32) -> Result<()> {
        use matmul::*;
        create(handle, ALL, &[(COMPUTE_TYPE, computed.into()), (SCALE_TYPE, scale_type.into())])
    }

    fn cublasLtMatmulPreferenceCreate(handle: Out<Handle<Descriptor>>) -> Result<()> {
        create(handle, preference::ALL, &[])
    }

    fn cublasLtMatrixLayoutSetAttribute(
        handle: Handle<Descriptor>,
        number: u32,
        value: In<u8>,
        size: usize,
    ) -> Result<()> {
        set(handle, layout::ALL, number, value, size)
    }

    fn cublasLtMatrixLayoutGetAttribute(
        handle: Handle<Descriptor>,
        number: u32,
        value: Out<u8>,
        size: usize,
        written: Out<usize>,
    ) -> Result<()> {
        get(handle, layout::ALL, number, value, size, written)
    }

    fn cublasLtMatrixLayoutDestroy(handle: Handle<Descriptor>) -> Result<()> {
        destroy(handle, layout::ALL)
    }

    fn cublasLtMatmulDescSetAttribute(
        handle: Handle<Descriptor>,
        number: u32,
        value: In<u8>,
        size: usize,
    ) -> Result<()> {
        set(handle, matmul::ALL, number, value, size)
    }

    fn cublasLtMatmulDescGetAttribute(
        handle: Handle<Descriptor>,
        number: u32,
        value: Out<u8>,
        size: usize,
        written: Out<usize>,
    ) -> Result<()> {
        get(handle, matmul::ALL, number, value, size, written)
    }

    fn cublasLtMatmulDescDestroy(handle: Handle<Descriptor>) -> Result<()> {
        destroy(handle, matmul::ALL)
    }

    fn cublasLtMatmulPreferenceSetAttribute(
        handle: Handle<Descriptor>,
        number: u32,
        value: In<u8>,
        size: usize,
    ) -> Result<()> {
        set(handle, preference::ALL, number, value, size)
    }

    fn cublasLtMatmulPreferenceGetAttribute(
        handle: Handle<Descriptor>,
        number: u32,
        value: Out<u8>,
        size: usize,
        written: Out<usize>,
    ) -> Result<()> {
        get(handle, preference::ALL, number, value, size, written)
    }

    fn cublasLtMatmulPreferenceDestroy(handle: Handle<Descriptor>) -> Result<()> {
        destroy(handle, preference::ALL)
    }
);
