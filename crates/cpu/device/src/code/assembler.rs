//! Runs NVIDIA's assembler on a module, for the card, and keeps only what it says.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use softwarp_ptx as ptx;

use crate::{card, settings};

pub(super) struct Outcome {
    pub succeeded: bool,
    pub log: String,
}

pub(super) fn run(module: &ptx::Module, options: &[&str]) -> io::Result<Outcome> {
    let ptxas = settings().ptxas.as_ref().ok_or_else(|| io::Error::other("there is no ptxas; run `softwarp setup`"))?;
    let mut source = tempfile::Builder::new().suffix(".ptx").tempfile()?;
    source.write_all(module.original_text().as_bytes())?;
    // PTX for one architecture or one family assembles only for that.
    let target = module.dialect().target;
    let architecture =
        if target.is_portable() { format!("sm_{}", card().capability()) } else { format!("sm_{target}") };
    let mut command = Command::new(ptxas);
    command.args(["--gpu-name", &architecture, "--output-file", "/dev/null"]).args(options).arg(source.path());
    let output = command.env_remove("LD_PRELOAD").stdin(Stdio::null()).output()?;
    Ok(Outcome { succeeded: output.status.success(), log: String::from_utf8_lossy(&output.stderr).into_owned() })
}
