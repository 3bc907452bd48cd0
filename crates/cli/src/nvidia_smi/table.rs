//! The table that `nvidia-smi` prints by default. Scripts pick it apart, so its labels and columns are NVIDIA's.

use super::gpu::{DRIVER_VERSION, Gpu};

/// The widths of the three columns, and of all of them with the bars between.
const COLUMNS: [usize; 3] = [41, 24, 22];
const WIDTH: usize = 89;

pub fn versions(gpu: &Gpu) -> Vec<String> {
    vec![
        format!("NVIDIA-SMI version  : {DRIVER_VERSION}"),
        format!("DRIVER version      : {DRIVER_VERSION}"),
        format!("CUDA Version        : {}.{}", gpu.cuda.0, gpu.cuda.1),
    ]
}

/// `gpus` is not empty.
pub fn lines(gpus: &[&Gpu]) -> Vec<String> {
    let (major, minor) = gpus[0].cuda;
    let border = format!("+{}+", "-".repeat(WIDTH));
    let rule = |mark: &str| format!("+{}+", COLUMNS.map(|width| mark.repeat(width)).join("+"));
    let wide = |text: &str| format!("| {text:<0$} |", WIDTH - 2);
    let mut lines = vec![
        border.clone(),
        wide(&format!(
            "NVIDIA-SMI {DRIVER_VERSION:<22} Driver Version: {DRIVER_VERSION:<14} CUDA Version: {major}.{minor}"
        )),
        rule("-"),
        row([("GPU  Name", "Persistence-M"), ("Bus-Id", "Disp.A"), ("Volatile", "Uncorr. ECC")]),
        row([("Fan  Temp   Perf", "Pwr:Usage/Cap"), ("", "Memory-Usage"), ("GPU-Util", "Compute M.")]),
        rule("="),
    ];
    for gpu in gpus {
        let name = format!("{:3}  {}", gpu.index, gpu.name);
        let memory = format!("0MiB / {:6}MiB", gpu.mebibytes);
        lines.push(row([(&name, "Off"), (&gpu.bus_id, "Off"), ("", "N/A")]));
        lines.push(row([("N/A   N/A    N/A", "N/A /  N/A"), ("", &memory), ("     0%", "Default")]));
        lines.push(rule("-"));
    }
    lines.extend([String::new(), border.clone(), wide("Processes:"), wide(" No running processes found"), border]);
    lines
}

/// Each column has a text at its left, and one at its right.
fn row(cells: [(&str, &str); 3]) -> String {
    let cells = cells
        .iter()
        .zip(COLUMNS)
        .map(|((left, right), width)| format!(" {left}{right:>0$} ", (width - 2).saturating_sub(left.chars().count())));
    format!("|{}|", Vec::from_iter(cells).join("|"))
}
