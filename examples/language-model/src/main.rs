//! Answers a question with a small language model, through candle's CUDA back end. See docs/guide/candle.md.

mod model;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::Device;
use candle_core::cuda::cudarc::driver::Profiler;
use candle_core::quantized::GgmlDType;
use tokenizers::Tokenizer;

use crate::model::{Config, Model};

const USAGE: &str = "usage: language-model FOLDER [--prompt TEXT] [--tokens N] [--weights f32|q8_0|q4_0] [--compare]";
/// How often `--compare` times each back end.
const ROUNDS: usize = 5;

struct Options {
    folder: PathBuf,
    prompt: String,
    tokens: usize,
    weights: GgmlDType,
    compare: bool,
}

struct Answer {
    tokens: Vec<u32>,
    /// Of decoding alone, which begins after the first token.
    tokens_per_second: f64,
}

fn main() -> Result<()> {
    let options = Options::parse().context(USAGE)?;
    let unreadable = |file: &str| format!("cannot read {file} in {}", options.folder.display());
    let config = Config::read(&options.folder.join("config.json")).with_context(|| unreadable("config.json"))?;
    let tokenizer = Tokenizer::from_file(options.folder.join("tokenizer.json"))
        .map_err(|error| anyhow!(error).context(unreadable("tokenizer.json")))?;
    let tensors = candle_core::safetensors::load(options.folder.join("model.safetensors"), &Device::Cpu)
        .with_context(|| unreadable("model.safetensors"))?;

    let chat = format!("<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n", options.prompt);
    let prompt = tokenizer.encode(chat, false).map_err(|error| anyhow!(error))?;
    let room = config.max_position_embeddings.saturating_sub(prompt.len());
    ensure!(options.tokens <= room, "the model has room for {room} tokens after this prompt: lower --tokens");
    let ask = |model: &Model| {
        model.device().with_context(|| generate(model, prompt.get_ids(), options.tokens, config.eos_token_id))
    };

    let on_cuda = Model::load(&config, &tensors, options.weights, &Device::new_cuda(0)?)?;
    let answer = ask(&on_cuda)?;
    println!("{}", tokenizer.decode(&answer.tokens, true).map_err(|error| anyhow!(error))?);
    eprintln!("{} tokens, {:.1} a second", answer.tokens.len(), answer.tokens_per_second);

    if options.compare {
        let on_cpu = Model::load(&config, &tensors, options.weights, &Device::Cpu)?;
        let reference = ask(&on_cpu)?.tokens;
        let equal = answer.tokens.iter().zip(&reference).take_while(|(ours, theirs)| ours == theirs).count();
        eprintln!("the first {equal} equal those of the CPU back end");
        // The back ends round a quantised product's inputs differently, so their texts may part.
        ensure!(options.weights != GgmlDType::F32 || answer.tokens == reference, "the back ends disagree");

        let mut cuda = 0f64;
        let mut cpu = 0f64;
        for _ in 0..ROUNDS {
            cuda = cuda.max(ask(&on_cuda)?.tokens_per_second);
            cpu = cpu.max(ask(&on_cpu)?.tokens_per_second);
        }
        eprintln!("tokens a second, best of {ROUNDS}: CUDA {cuda:.1}, CPU {cpu:.1}, ratio {:.2}", cuda / cpu);
    }
    Ok(())
}

/// Takes the likeliest token each time, until `end` comes or there are `limit`.
fn generate(model: &Model, prompt: &[u32], limit: usize, end: u32) -> Result<Answer> {
    let mut history = model.new_history(prompt.len() + limit);
    let mut last = model.predict(prompt, &mut history)?;
    let mut tokens = vec![last];

    // A profile leaves out the loading and the prompt.
    let _window = model.device().is_cuda().then(Profiler::new).transpose()?;
    let start = Instant::now();
    while last != end && tokens.len() < limit {
        last = model.predict(&[last], &mut history)?;
        tokens.push(last);
    }
    Ok(Answer { tokens_per_second: (tokens.len() - 1) as f64 / start.elapsed().as_secs_f64(), tokens })
}

impl Options {
    fn parse() -> Result<Self> {
        let mut arguments = pico_args::Arguments::from_env();
        let options = Self {
            prompt: arguments.opt_value_from_str("--prompt")?.unwrap_or_else(|| "Why is the sky blue?".to_owned()),
            tokens: arguments.opt_value_from_str("--tokens")?.unwrap_or(64),
            weights: arguments.opt_value_from_fn("--weights", format)?.unwrap_or(GgmlDType::F32),
            compare: arguments.contains("--compare"),
            folder: arguments.opt_free_from_str()?.context("name the folder that holds the model")?,
        };
        if let Some(extra) = arguments.finish().first() {
            bail!("unexpected argument {}", extra.display());
        }
        ensure!(options.tokens >= 2, "--tokens must be at least 2");
        Ok(options)
    }
}

fn format(name: &str) -> Result<GgmlDType> {
    Ok(match name {
        "f32" => GgmlDType::F32,
        "q8_0" => GgmlDType::Q8_0,
        "q4_0" => GgmlDType::Q4_0,
        _ => bail!("--weights takes f32, q8_0 or q4_0"),
    })
}
