//! Any text is refused, or prints as it parses and lowers to valid IR.
#![no_main]

use softwarp_lower::Program;
use softwarp_ptx::Module;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = Module::index(softwarp_ptx::decode(bytes)).and_then(Module::without_widened_loads) else { return };
    for function in module.items().iter().filter_map(|item| module.function(item).ok()) {
        assert!(!function.to_string().is_empty());
    }
    let Ok(program) = Program::link(vec![module]) else { return };
    for name in program.kernel_names() {
        match program.lower(name) {
            Ok(kernel) => softwarp_ir::verify(&kernel).unwrap(),
            Err(error) => assert!(!error.message.starts_with("internal error"), "{error}"),
        }
    }
});
