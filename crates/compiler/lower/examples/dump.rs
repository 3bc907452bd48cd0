//! Prints the IR of the kernels in PTX files: `cargo run -p softwarp-lower --example dump FILE...`

use std::error::Error;
use std::process::ExitCode;

use softwarp_lower::Program;
use softwarp_ptx::{Module, fatbin};

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for path in std::env::args().skip(1) {
        let errors = load(&path).map_or_else(|error| vec![error], |program| dump(&program));
        for error in errors {
            eprintln!("{path}: {error}");
            status = ExitCode::FAILURE;
        }
    }
    status
}

fn load(path: &str) -> Result<Program, Box<dyn Error>> {
    let text = fatbin::extract_for(&std::fs::read(path)?, softwarp_card::Card::standard().capability())?;
    Ok(Program::link(vec![Module::index(text)?])?)
}

/// Gives the errors of the kernels that cannot be lowered.
fn dump(program: &Program) -> Vec<Box<dyn Error>> {
    let printed = program.kernel_names().map(|name| program.lower(name).map(|kernel| println!("{kernel}")));
    printed.filter_map(|result| Some(result.err()?.into())).collect()
}
