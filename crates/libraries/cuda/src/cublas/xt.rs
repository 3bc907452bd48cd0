//! cuBLASXt, whose matrices may be anywhere, and whose calls return when they are done.

use softwarp_blas::Type;

use super::gemm;
use super::handle::Blas;
use super::operand::At;
use super::status::{Result, Status, valid};
use crate::abi::In;
use crate::handle::Handle;
use crate::thread;

library_api!(
    /// The choice of devices and of tiles is checked, and has no effect.
    fn cublasXtDeviceSelect(handle: Handle<Blas>, count: i32, ordinals: In<i32>) -> Result<()> {
        handle.get()?;
        valid(count > 0)?;
        let known = ordinals.slice(count as usize)?.iter().try_for_each(|&ordinal| thread::device(ordinal).map(drop));
        known.map_err(|_| Status::InvalidValue)
    }

    fn cublasXtSetBlockDim(handle: Handle<Blas>, side: i32) -> Result<()> {
        handle.get()?;
        valid(side > 0)
    }

    fn cublasXtSgemm(
        handle: Handle<Blas>,
        transa: u32,
        transb: u32,
        m: i64,
        n: i64,
        k: i64,
        alpha: u64,
        a: u64,
        lda: i64,
        b: u64,
        ldb: i64,
        beta: u64,
        c: u64,
        ldc: i64,
    ) -> Result<()> {
        let call = handle.get()?.call("cublasXtSgemm", Type::F32)?;
        let matrices = [(At::Anywhere(a), lda), (At::Anywhere(b), ldb), (At::Anywhere(c), ldc)];
        gemm::product(call, [transa, transb], [m, n, k], [alpha, beta], matrices)
    }

    fn cublasXtDgemm(
        handle: Handle<Blas>,
        transa: u32,
        transb: u32,
        m: i64,
        n: i64,
        k: i64,
        alpha: u64,
        a: u64,
        lda: i64,
        b: u64,
        ldb: i64,
        beta: u64,
        c: u64,
        ldc: i64,
    ) -> Result<()> {
        let call = handle.get()?.call("cublasXtDgemm", Type::F64)?;
        let matrices = [(At::Anywhere(a), lda), (At::Anywhere(b), ldb), (At::Anywhere(c), ldc)];
        gemm::product(call, [transa, transb], [m, n, k], [alpha, beta], matrices)
    }
);
