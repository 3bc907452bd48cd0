//! The time of a library's call, of which only the operations, the bytes and the type are known.
//!
//! It is the roofline at a share of the peak. A matrix product also takes time to fill the device and to drain it, which
//! is most of a small one's.

use softwarp_protocol::events::Arithmetic;

use super::{Bound, Model, Start};

/// A call with so many operations for each byte is taken to be a matrix product.
const PRODUCT_INTENSITY: f64 = 6.0;

/// The sums in the smallest tile that a library gives a multiprocessor.
const TILE_SUMS: f64 = 64.0 * 64.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LibraryEstimate {
    /// Without the cost of launching.
    pub running_us: f64,
    /// The largest term of its time.
    pub bound: Bound,
    /// What the host spends on choosing a kernel.
    choosing_us: f64,
}

impl LibraryEstimate {
    /// What the call adds to its stream. Work ahead of it hides the host's part.
    pub fn launched_us(&self, start: Start, model: &Model) -> f64 {
        model.launched_us(self.running_us, start) + if start == Start::Alone { self.choosing_us } else { 0.0 }
    }
}

impl Model {
    /// Only the rate for 16 bits is measured. Tensor cores double it for 8, and halve it for TF32. They also bring
    /// products of doubles up to the rate of FP32.
    fn library_flops_per_us(&self, arithmetic: Arithmetic) -> f64 {
        match arithmetic {
            Arithmetic::Bits8 => 2.0 * self.tensor_flops_per_us(),
            Arithmetic::Bits16 => self.tensor_flops_per_us(),
            Arithmetic::Tf32 => self.tensor_flops_per_us() / 2.0,
            Arithmetic::Full => self.fp32_flops_per_us(),
        }
    }

    /// The operations for each byte at which a library's arithmetic takes as long as memory.
    pub fn ridge(&self, arithmetic: Arithmetic) -> f64 {
        self.library_flops_per_us(arithmetic) / self.rates.dram_bytes_per_us
    }

    pub fn library_call(&self, flops: u64, bytes: u64, arithmetic: Arithmetic) -> LibraryEstimate {
        let [flops, bytes] = [flops as f64, bytes as f64];
        let rate = self.library_flops_per_us(arithmetic);
        let unit = if arithmetic == Arithmetic::Full { Bound::Issue } else { Bound::Tensor };
        let memory = bytes / self.rates.dram_bytes_per_us;
        let computing = flops / rate;
        let (least_us, bound) = if memory >= computing { (memory, Bound::Dram) } else { (computing, unit) };

        let is_product = flops > PRODUCT_INTENSITY * bytes;
        // One tile on one multiprocessor, in a product whose three sides are equal.
        let filling = 2.0 * TILE_SUMS * (flops / 2.0).cbrt() / (rate / self.rates.multiprocessors);
        LibraryEstimate {
            running_us: least_us / self.fit.library_share + if is_product { filling } else { 0.0 },
            bound: if least_us > self.rates.launch_us { bound } else { Bound::Launch },
            choosing_us: if is_product { self.fit.product_choice_us } else { 0.0 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_of_narrow_elements_is_priced_for_tensor_cores() {
        let model = Model::default();
        let price = |arithmetic| model.library_call(1 << 40, 1 << 24, arithmetic);
        let [double, single, half, byte] = [8, 4, 2, 1].map(Arithmetic::on_elements).map(price);
        assert_eq!(price(Arithmetic::Tf32).running_us, 2.0 * half.running_us);
        assert_eq!([double.bound, single.bound, half.bound], [Bound::Issue, Bound::Issue, Bound::Tensor]);
        assert!(single.running_us > 5.0 * half.running_us && half.running_us > 1.9 * byte.running_us);
    }

    #[test]
    fn a_small_product_is_far_from_the_peak_and_waits_for_the_host() {
        let model = Model::default();
        let product = |side: u64| model.library_call(2 * side.pow(3), 12 * side.pow(2), Arithmetic::Full);
        assert!(product(4096).running_us < 1000.0 * product(256).running_us);

        let gain =
            |call: LibraryEstimate| call.launched_us(Start::Alone, &model) - call.launched_us(Start::Queued, &model);
        assert!(gain(product(256)) > 2.0 * gain(model.library_call(1 << 24, 1 << 26, Arithmetic::Full)));
    }
}
