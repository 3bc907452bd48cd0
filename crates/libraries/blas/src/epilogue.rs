//! What follows a product in a neural network: a bias, an activation or its derivative, and sums for gradients.

use crate::sharing::{Shared, can_share};
use crate::{Matrix, Type, elementwise, parallel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Identity,
    Relu,
    /// In its `tanh` form.
    Gelu,
    /// Multiplies by the derivative at what the forward pass kept.
    ReluGradient,
    GeluGradient,
}

pub struct Epilogue<'a> {
    /// A vector with an element for each row.
    pub bias: Option<Matrix<'a>>,
    pub activation: Activation,
    /// What the forward pass keeps: the input of GELU, or in bytes a bit for each input that ReLU lets through.
    pub kept: Option<Matrix<'a>>,
}

const GELU_SCALE: f64 = 0.797_884_560_802_865_4;
const GELU_CUBIC: f64 = 0.044_715;

/// An exponential costs about as much as touching this many elements.
const COST: usize = 16;

/// `(1 + tanh(u)) / 2` for GELU's `u`, which takes one exponential.
fn gate(x: f64) -> f64 {
    1.0 / (1.0 + (-2.0 * GELU_SCALE * (x + GELU_CUBIC * x * x * x)).exp())
}

fn gelu_slope(x: f64) -> f64 {
    let gate = gate(x);
    gate + 2.0 * x * gate * (1.0 - gate) * GELU_SCALE * (1.0 + 3.0 * GELU_CUBIC * x * x)
}

impl Epilogue<'_> {
    /// Changes a product in place.
    pub fn apply(&self, product: Matrix) {
        let bias = self.bias.map(Matrix::to_vec).unwrap_or_default();
        let kept = self.kept.as_slice();
        let is_shared = can_share(&[&[product], kept].concat(), &[]);
        let cost = if is_shared { product.rows() * product.columns() * COST } else { 0 };
        // SAFETY: each column belongs to one task, and work without a cost stays on this thread.
        let views = unsafe { Shared::new((product, self.kept)) };
        let activation = self.activation;
        parallel::for_each(product.columns(), cost, &|column| {
            let (product, kept) = views.get();
            let mut values = product.column(column).to_vec();
            for (value, bias) in values.iter_mut().zip(&bias) {
                *value += bias;
            }
            activation.apply(&mut values, kept.map(|kept| kept.column(column)));
            product.column(column).assign(&values);
        });
    }
}

impl Activation {
    fn apply(self, values: &mut [f64], kept: Option<Matrix>) {
        let recalled = || kept.map(Matrix::to_vec).unwrap_or_default();
        match self {
            Activation::Identity => {}
            Activation::Relu => {
                let mask = |eight: &[f64]| eight.iter().rfold(0.0, |bits, &x| 2.0 * bits + f64::from(x > 0.0));
                kept.inspect(|kept| kept.assign(&values.chunks(8).map(mask).collect::<Vec<_>>()));
                for value in values.iter_mut().filter(|value| !value.is_nan()) {
                    *value = value.max(0.0);
                }
            }
            Activation::Gelu => {
                kept.inspect(|kept| kept.assign(values));
                for value in values.iter_mut() {
                    *value *= gate(*value);
                }
            }
            Activation::ReluGradient => {
                let bits = recalled().into_iter().flat_map(|byte| (0..8).map(move |bit| byte as u8 >> bit & 1));
                for (value, _) in values.iter_mut().zip(bits).filter(|&(_, bit)| bit == 0) {
                    *value = 0.0;
                }
            }
            Activation::GeluGradient => {
                for (value, x) in values.iter_mut().zip(recalled()) {
                    *value *= gelu_slope(x);
                }
            }
        }
    }
}

/// Sets a vector to the sums of the rows of a matrix.
pub fn sum_rows(sums: Matrix, matrix: Matrix) {
    let ones = crate::Buffer::new(Type::F32, matrix.columns(), 1);
    elementwise::map([ones.view()], [], |[]| [1.0]);
    crate::gemm(1.0, matrix, ones.view(), 0.0, sums);
}

/// The greatest magnitude in a matrix.
pub fn absolute_maximum(matrix: Matrix) -> f64 {
    (0..matrix.columns()).flat_map(|column| matrix.column(column).to_vec()).fold(0.0, |most, x| most.max(x.abs()))
}
