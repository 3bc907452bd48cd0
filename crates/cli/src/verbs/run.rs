//! `softwarp run`: the program, on a device, with nothing added.

use anyhow::Result;
use softwarp_protocol::settings::Verb;

use crate::exit::Exit;
use crate::options::RunOptions;
use crate::session::Session;

pub const EXAMPLES: &str = "\
Examples:
  softwarp run saxpy.cu
  softwarp run gemm.cu timer.cpp -DTILE=32 -lcublas -- 1024
  softwarp run --memory 4G --devices 2 ./app
  softwarp run train.py --epochs 1
  softwarp run cargo test --release";

pub fn run(options: &RunOptions) -> Result<Exit> {
    Ok(Session::prepare(options, Verb::Run)?.run()?.exit())
}
