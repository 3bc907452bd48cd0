//! The general matrix product, in all its forms: batched or not, and with types from its name or its arguments.

use softwarp_blas::Type;

use super::call::Use::Read;
use super::call::{Call, product_operations};
use super::operand::{At, Int, Operand, data_type, size};
use super::status::{Result, Status, supported};

/// The type of `alpha` and `beta` for a `cublasComputeType_t`, if that can multiply inputs into outputs of these types.
pub fn scale_type(computed: u32, input: Type, output: Type) -> Result<Type> {
    use Type::*;
    match (computed, input, output) {
        (64 | 65, F16, F16) => Ok(F16),
        (68 | 69 | 74 | 75 | 77 | 78, F16, F16) | (68 | 69 | 74 | 75 | 77 | 78, Bf16, Bf16) => Ok(F32),
        (68 | 69 | 74 | 75 | 77 | 78, F32 | F16 | Bf16 | I8, F32) => Ok(F32),
        (70 | 71 | 79, F64, F64) => Ok(F64),
        (72 | 73, I8, I32) => Ok(I32),
        _ => Err(Status::NotSupported),
    }
}

/// Each matrix comes with its leading dimension. The call's type is that of the scalars.
fn mixed_product(
    call: Call,
    [input, output]: [Type; 2],
    [transa, transb]: [u32; 2],
    [m, n, k]: [Int; 3],
    [alpha, beta]: [u64; 2],
    [a, b, c]: [(At, Int); 3],
) -> Result<()> {
    let m = size(m)?;
    let n = size(n)?;
    let k = size(k)?;
    let are_rows_aligned = input != Type::I8 || (a.1 % 4 == 0 && b.1 % 4 == 0);
    let mut a = Operand::applied(input, a.0, transa, (m, k), a.1)?;
    let mut b = Operand::applied(input, b.0, transb, (k, n), b.1)?;
    let c = Operand::matrix(output, c.0, m, n, c.1)?;
    supported(are_rows_aligned)?;
    let alpha = call.scalar(alpha)?;
    let beta = call.scalar(beta)?;
    if alpha.is_zero() {
        // Neither has to be valid.
        a.layout.columns = 0;
        b.layout.rows = 0;
    }
    let operands = [Read(a), Read(b), beta.scaling(c)];
    call.submit(product_operations(m, n, k), operands, [alpha, beta], |[a, b, c], [alpha, beta]| {
        softwarp_blas::gemm(alpha, a, b, beta, c)
    })
}

pub fn product(
    call: Call,
    operations: [u32; 2],
    shape: [Int; 3],
    scalars: [u64; 2],
    matrices: [(At, Int); 3],
) -> Result<()> {
    let types = [call.ty; 2];
    mixed_product(call, types, operations, shape, scalars, matrices)
}

fn explicit_product(
    call: Call,
    [a_type, b_type, c_type, computed]: [u32; 4],
    operations: [u32; 2],
    shape: [Int; 3],
    scalars: [u64; 2],
    matrices: [(At, Int); 3],
) -> Result<()> {
    let input = data_type(a_type)?;
    let output = data_type(c_type)?;
    supported(a_type == b_type)?;
    let call = call.with_type(scale_type(computed, input, output)?);
    mixed_product(call, [input, output], operations, shape, scalars, matrices)
}

routines!(
    #[forms(real)]
    fn gemm_v2(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        lda: Int,
        b: u64,
        ldb: Int,
        beta: u64,
        c: u64,
        ldc: Int,
    ) -> Result<()> {
        let matrices = [(a.into(), lda), (b.into(), ldb), (c.into(), ldc)];
        product(call, [transa, transb], [m, n, k], [alpha, beta], matrices)
    }

    /// Sums are kept in 32 bits, here and under `CUBLAS_COMPUTE_16F`.
    #[forms(half)]
    fn gemm(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        lda: Int,
        b: u64,
        ldb: Int,
        beta: u64,
        c: u64,
        ldc: Int,
    ) -> Result<()> {
        let matrices = [(a.into(), lda), (b.into(), ldb), (c.into(), ldc)];
        product(call, [transa, transb], [m, n, k], [alpha, beta], matrices)
    }

    #[forms(real_and_half)]
    fn gemmBatched(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        lda: Int,
        b: u64,
        ldb: Int,
        beta: u64,
        c: u64,
        ldc: Int,
        count: Int,
    ) -> Result<()> {
        let matrices = [(At::Listed(a), lda), (At::Listed(b), ldb), (At::Listed(c), ldc)];
        product(call.batched(count)?, [transa, transb], [m, n, k], [alpha, beta], matrices)
    }

    #[forms(real_and_half)]
    fn gemmStridedBatched(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        lda: Int,
        stride_a: i64,
        b: u64,
        ldb: Int,
        stride_b: i64,
        beta: u64,
        c: u64,
        ldc: Int,
        stride_c: i64,
        count: Int,
    ) -> Result<()> {
        let matrices =
            [(At::Strided(a, stride_a), lda), (At::Strided(b, stride_b), ldb), (At::Strided(c, stride_c), ldc)];
        product(call.batched(count)?, [transa, transb], [m, n, k], [alpha, beta], matrices)
    }

    #[forms(explicit)]
    fn SgemmEx(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        a_type: u32,
        lda: Int,
        b: u64,
        b_type: u32,
        ldb: Int,
        beta: u64,
        c: u64,
        c_type: u32,
        ldc: Int,
    ) -> Result<()> {
        const IN_F32: u32 = 68;
        let matrices = [(a.into(), lda), (b.into(), ldb), (c.into(), ldc)];
        explicit_product(call, [a_type, b_type, c_type, IN_F32], [transa, transb], [m, n, k], [alpha, beta], matrices)
    }

    #[forms(explicit)]
    fn GemmEx(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        a_type: u32,
        lda: Int,
        b: u64,
        b_type: u32,
        ldb: Int,
        beta: u64,
        c: u64,
        c_type: u32,
        ldc: Int,
        computed: u32,
        _algorithm: i32,
    ) -> Result<()> {
        let matrices = [(a.into(), lda), (b.into(), ldb), (c.into(), ldc)];
        explicit_product(call, [a_type, b_type, c_type, computed], [transa, transb], [m, n, k], [alpha, beta], matrices)
    }

    #[forms(explicit)]
    fn GemmBatchedEx(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        a_type: u32,
        lda: Int,
        b: u64,
        b_type: u32,
        ldb: Int,
        beta: u64,
        c: u64,
        c_type: u32,
        ldc: Int,
        count: Int,
        computed: u32,
        _algorithm: i32,
    ) -> Result<()> {
        let matrices = [(At::Listed(a), lda), (At::Listed(b), ldb), (At::Listed(c), ldc)];
        explicit_product(
            call.batched(count)?,
            [a_type, b_type, c_type, computed],
            [transa, transb],
            [m, n, k],
            [alpha, beta],
            matrices,
        )
    }

    #[forms(explicit)]
    fn GemmStridedBatchedEx(
        call: Call,
        transa: u32,
        transb: u32,
        m: Int,
        n: Int,
        k: Int,
        alpha: u64,
        a: u64,
        a_type: u32,
        lda: Int,
        stride_a: i64,
        b: u64,
        b_type: u32,
        ldb: Int,
        stride_b: i64,
        beta: u64,
        c: u64,
        c_type: u32,
        ldc: Int,
        stride_c: i64,
        count: Int,
        computed: u32,
        _algorithm: i32,
    ) -> Result<()> {
        let matrices =
            [(At::Strided(a, stride_a), lda), (At::Strided(b, stride_b), ldb), (At::Strided(c, stride_c), ldc)];
        explicit_product(
            call.batched(count)?,
            [a_type, b_type, c_type, computed],
            [transa, transb],
            [m, n, k],
            [alpha, beta],
            matrices,
        )
    }
);
