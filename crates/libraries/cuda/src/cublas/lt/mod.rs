//! cuBLASLt: products that are described by objects, and that end in an epilogue.

pub mod descriptor;
mod product;

use softwarp_blas::Type;
use softwarp_device::Stream;

use super::call::Call;
use super::handle::Blas;
use super::status::{Result, valid};
use crate::abi::{In, Out};
use crate::handle::Handle;
use crate::thread;
use descriptor::{Descriptor, Values, preference};
use product::Product;

type Described = Handle<Descriptor>;

/// `cublasLtMatmulHeuristicResult_t`
#[derive(Default)]
#[repr(C)]
pub struct Choice {
    algorithm: [u64; 8],
    workspace: u64,
    status: u32,
    waves: f32,
    reserved: [u32; 4],
}

fn choose(handle: Handle<Blas>, description: Described, layouts: [Described; 4]) -> Result<Choice> {
    handle.get()?;
    Product::new(description, layouts.map(|layout| (0, layout))).map(|_| Choice { waves: 1.0, ..Choice::default() })
}

library_api!(
    /// With every epilogue, pointer mode and real type. The tiled orders and scaling by blocks are refused.
    fn cublasLtMatmul(
        handle: Handle<Blas>,
        description: Described,
        alpha: u64,
        a: u64,
        a_layout: Described,
        b: u64,
        b_layout: Described,
        beta: u64,
        c: u64,
        c_layout: Described,
        d: u64,
        d_layout: Described,
        _algorithm: In<u8>,
        _workspace: u64,
        _workspace_size: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        handle.get()?;
        let product = Product::new(description, [(a, a_layout), (b, b_layout), (c, c_layout), (d, d_layout)])?;
        product.submit(Call::new("cublasLtMatmul", thread::stream(stream)?, Type::F32, false), alpha, beta)
    }

    /// There is one algorithm, which needs no workspace and no alignment.
    fn cublasLtMatmulAlgoGetHeuristic(
        handle: Handle<Blas>,
        description: Described,
        a: Described,
        b: Described,
        c: Described,
        d: Described,
        preferences: Described,
        wanted: i32,
        choices: Out<Choice>,
        found: Out<i32>,
    ) -> Result<()> {
        found.set(0)?;
        let choice = choose(handle, description, [a, b, c, d])?;
        Values::of(preferences, preference::ALL)?;
        valid(wanted > 0)?;
        Ok(choices.set(choice).and_then(|()| found.set(1))?)
    }

    fn cublasLtMatmulAlgoCheck(
        handle: Handle<Blas>,
        description: Described,
        a: Described,
        b: Described,
        c: Described,
        d: Described,
        algorithm: In<[u64; 8]>,
        choice: Out<Choice>,
    ) -> Result<()> {
        Ok(choice.set(Choice { algorithm: algorithm.get()?, ..choose(handle, description, [a, b, c, d])? })?)
    }
);
