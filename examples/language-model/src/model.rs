//! A transformer of the Llama family, on any of candle's devices.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::quantized::ggml_file::qtensor_from_ggml;
use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::RmsNorm;
use candle_nn::kv_cache::KvCache;
use candle_nn::ops::softmax_last_dim;
use candle_nn::rotary_emb::rope;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub struct Config {
    pub eos_token_id: u32,
    pub max_position_embeddings: usize,
    hidden_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    num_key_value_heads: usize,
    rms_norm_eps: f64,
    rope_scaling: Option<serde_json::Value>,
    rope_theta: f32,
    tie_word_embeddings: bool,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = serde_json::from_slice(&std::fs::read(path)?)?;
        ensure!(config.rope_scaling.is_none(), "this example does not implement rope_scaling");
        ensure!(config.num_attention_heads > 0, "num_attention_heads is 0");
        Ok(config)
    }

    fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}

pub struct Model {
    config: Config,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: RmsNorm,
    output: QMatMul,
    cos: Tensor,
    sin: Tensor,
    device: Device,
}

struct Layer {
    attention_norm: RmsNorm,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    mix: QMatMul,
    feed_forward_norm: RmsNorm,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
}

/// The keys and values of one text's tokens so far, for each layer.
pub struct History(Vec<KvCache>);

/// What all layers need to know of where the new tokens stand.
struct Positions {
    cos: Tensor,
    sin: Tensor,
    /// Hides later tokens from earlier ones, if there are several.
    mask: Option<Tensor>,
}

impl Model {
    /// Puts `tensors` on `device`, with the matrices in `format`.
    pub fn load(
        config: &Config,
        tensors: &HashMap<String, Tensor>,
        format: GgmlDType,
        device: &Device,
    ) -> Result<Self> {
        let weight = |name: &str| -> Result<Tensor> {
            let tensor = tensors.get(&format!("{name}.weight")).with_context(|| format!("the model lacks {name}"))?;
            Ok(tensor.to_dtype(DType::F32)?)
        };
        let norm =
            |name: &str| -> Result<_> { Ok(RmsNorm::new(weight(name)?.to_device(device)?, config.rms_norm_eps)) };
        let matrix = |name: &str| -> Result<_> {
            Ok(match format {
                GgmlDType::F32 => QMatMul::Tensor(weight(name)?.to_device(device)?),
                _ => quantised(&weight(name)?, format, device)?,
            })
        };
        let layer = |index: usize| -> Result<_> {
            let name = |part: &str| format!("model.layers.{index}.{part}");
            Ok(Layer {
                attention_norm: norm(&name("input_layernorm"))?,
                query: matrix(&name("self_attn.q_proj"))?,
                key: matrix(&name("self_attn.k_proj"))?,
                value: matrix(&name("self_attn.v_proj"))?,
                mix: matrix(&name("self_attn.o_proj"))?,
                feed_forward_norm: norm(&name("post_attention_layernorm"))?,
                gate: matrix(&name("mlp.gate_proj"))?,
                up: matrix(&name("mlp.up_proj"))?,
                down: matrix(&name("mlp.down_proj"))?,
            })
        };
        let embedding = matrix("model.embed_tokens")?;
        let angles = rotary_angles(config)?;
        Ok(Self {
            config: config.clone(),
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: norm("model.norm")?,
            output: if config.tie_word_embeddings { embedding.clone() } else { matrix("lm_head")? },
            embedding,
            cos: angles.cos()?.to_device(device)?,
            sin: angles.sin()?.to_device(device)?,
            device: device.clone(),
        })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn new_history(&self, tokens: usize) -> History {
        History(self.layers.iter().map(|_| KvCache::new(1, tokens)).collect())
    }

    /// Adds `tokens` to `history`, and returns the token most likely to follow.
    pub fn predict(&self, tokens: &[u32], history: &mut History) -> Result<u32> {
        let positions = self.positions(history.0.first().map_or(0, KvCache::current_seq_len), tokens.len())?;
        let mut state = self.embedding.embedding(&Tensor::new(tokens, &self.device)?)?;
        for (layer, cache) in self.layers.iter().zip(&mut history.0) {
            state = (layer.attend(&state, &self.config, &positions, cache)? + state)?;
            state = (layer.feed_forward(&state)? + state)?;
        }
        let last = self.norm.forward(&state.narrow(0, tokens.len() - 1, 1)?)?;
        Ok(self.output.forward(&last)?.squeeze(0)?.argmax(0)?.to_scalar()?)
    }

    fn positions(&self, first: usize, count: usize) -> Result<Positions> {
        let row = |at| (0..first + count).map(move |other| if other > at { f32::NEG_INFINITY } else { 0.0 });
        let mask = || Tensor::from_vec((first..first + count).flat_map(row).collect(), (count, ()), &self.device);
        Ok(Positions {
            cos: self.cos.narrow(0, first, count)?,
            sin: self.sin.narrow(0, first, count)?,
            mask: (count > 1).then(mask).transpose()?,
        })
    }
}

impl Layer {
    fn attend(&self, state: &Tensor, config: &Config, positions: &Positions, cache: &mut KvCache) -> Result<Tensor> {
        let tokens = state.dim(0)?;
        let size = config.head_size();
        let heads = config.num_attention_heads;
        let input = self.attention_norm.forward(state)?;
        let by_head =
            |matrix: &QMatMul| matrix.forward(&input)?.reshape((1, tokens, (), size))?.transpose(1, 2)?.contiguous();
        let rotated = |matrix: &QMatMul| rope(&by_head(matrix)?, &positions.cos, &positions.sin);
        let (keys, values) = cache.append(&rotated(&self.key)?.squeeze(0)?, &by_head(&self.value)?.squeeze(0)?)?;

        // The heads that share keys become the rows of one product.
        let queries = rotated(&self.query)?.reshape((config.num_key_value_heads, (), size))?;
        let mut scores = (queries.matmul(&keys.t()?)? / (size as f64).sqrt())?;
        if let Some(mask) = &positions.mask {
            scores = scores.reshape((heads, tokens, ()))?.broadcast_add(mask)?.reshape(scores.shape())?;
        }
        let attended = softmax_last_dim(&scores)?.matmul(&values)?;
        Ok(self.mix.forward(&attended.reshape((heads, tokens, size))?.transpose(0, 1)?.reshape((tokens, ()))?)?)
    }

    fn feed_forward(&self, state: &Tensor) -> Result<Tensor> {
        let input = self.feed_forward_norm.forward(state)?;
        Ok(self.down.forward(&(self.gate.forward(&input)?.silu()? * self.up.forward(&input)?)?)?)
    }
}

/// Not by `QTensor::quantize_onto`, which leaves the padding that candle's kernels read unwritten.
fn quantised(matrix: &Tensor, format: GgmlDType, device: &Device) -> Result<QMatMul> {
    let on_host = QTensor::quantize(matrix, format)?;
    Ok(QMatMul::from_qtensor(qtensor_from_ggml(format, &on_host.data()?, matrix.dims().to_vec(), device)?)?)
}

/// For each position, how far each pair of a head's channels is turned.
fn rotary_angles(config: &Config) -> Result<Tensor> {
    let positions = config.max_position_embeddings;
    let pairs = config.head_size() / 2;
    let angle = |position: usize, pair: usize| position as f32 / config.rope_theta.powf(pair as f32 / pairs as f32);
    let angles = (0..positions).flat_map(|position| (0..pairs).map(move |pair| angle(position, pair)));
    Ok(Tensor::from_vec(angles.collect(), (positions, pairs), &Device::Cpu)?)
}
