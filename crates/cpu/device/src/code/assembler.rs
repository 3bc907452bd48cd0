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
    // The compilers in Python's wheels label their PTX with their own version, and seldom use what is new in it.
    let label = |(major, minor)| format!(".version {major}.{minor}");
    let known = module.version().min(ptx::isa::NEWEST_VERSION);
    source.write_all(module.original_text().replacen(&label(module.version()), &label(known), 1).as_bytes())?;
    // PTX for one architecture or one family assembles only for that, and PTX for a newer card only for it.
    let target = module.dialect().target;
    let architecture = if target.is_portable() && target.ptx_runs_on(card().capability()) {
        format!("sm_{}", card().capability())
    } else {
        format!("sm_{target}")
    };
    let mut command = Command::new(ptxas);
    command.args(["--gpu-name", &architecture, "--output-file", "/dev/null"]).args(options).arg(source.path());
    let output = command.env_remove("LD_PRELOAD").stdin(Stdio::null()).output()?;
    Ok(Outcome { succeeded: output.status.success(), log: String::from_utf8_lossy(&output.stderr).into_owned() })
}
