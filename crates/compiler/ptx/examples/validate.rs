//! Prints what would be refused in each file: PTX text, or a fat binary. Exits with status 1 if there is anything.

use std::error::Error;
use std::process::ExitCode;
use std::{env, fs};

use softwarp_ptx::{Module, fatbin, validate};

/// The capability of the device whose PTX is taken from a fat binary.
const DEVICE: u32 = 90;

fn mistakes(path: &str) -> Result<Vec<softwarp_ptx::Error>, Box<dyn Error>> {
    let module = Module::index(fatbin::extract_for(&fs::read(path)?, DEVICE)?)?;
    Ok(validate::mistakes(&module))
}

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for path in env::args().skip(1) {
        let complaints = match mistakes(&path) {
            Ok(mistakes) => mistakes.iter().map(ToString::to_string).collect(),
            Err(error) => vec![error.to_string()],
        };
        for complaint in complaints {
            println!("{path}: {complaint}");
            status = ExitCode::FAILURE;
        }
    }
    status
}
