//! Status 0 from `check` means that something was checked, and was clean.

use std::fs;

use crate::support::{Run, Scratch, VERDICT, softwarp};

/// `softwarp check sh -c SCRIPT`, where `$0` is the program and `$SOFTWARP` is softwarp.
fn check_script(script: &str) -> std::process::Command {
    let mut command = softwarp(["check", "--engine", "interp", "sh", "-c", script]);
    command.arg(&*VERDICT);
    command
}

#[test]
fn a_run_without_cuda_is_inconclusive() {
    for script in ["true", "exit 3"] {
        let printed = check_script(script).expect(125).says(&["inconclusive", "no process used CUDA"]);
        assert!(!printed.stderr.contains("no findings"));
    }
    check_script(r#""$0"; exit 3"#).expect(3).says(&["no findings", "exited with status 3"]);
}

#[test]
fn each_kernel_pattern_must_match() {
    let folder = Scratch::new();
    folder.softwarp("check --kernel fill ./app").expect(0);
    folder.softwarp("check --kernel Fill ./app").expect(125).says(&["`--kernel Fill`, which matches no kernel"]);
    folder.softwarp("check --kernel fill --kernel spin ./app").expect(125).says(&["`--kernel spin`"]);
}

#[test]
fn a_process_that_lost_its_settings_is_named() {
    let filtered = r#"env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" "$0" overrun"#;
    for script in [filtered, &format!(r#""$0"; {filtered}"#)] {
        check_script(script).expect(125).says(&["verdict overrun`)", "SOFTWARP_SETTINGS"]);
    }
    check_script(r#""$0"; "$SOFTWARP" profile "$0""#).expect(125).says(&["runs under `softwarp profile`"]);
    check_script(r#""$0"; "$SOFTWARP" devices"#).expect(0);
}

#[test]
fn an_inner_softwarp_is_checked() {
    for inner in [r#""$SOFTWARP" run"#, r#""$SOFTWARP" check"#, r#"eval "$("$SOFTWARP" env)";"#] {
        check_script(&format!(r#"{inner} "$0" overrun; true"#)).expect(1).says(&["error[out-of-bounds]"]);
        check_script(&format!(r#"{inner} "$0""#)).expect(0);
    }
}

#[test]
fn a_child_that_ends_soon_after_the_program_is_checked() {
    check_script(r#""$0"; (sleep 0.5; "$0" overrun) &"#).expect(1).says(&["error[out-of-bounds]"]);
}

#[test]
fn a_child_that_outlives_the_run_counts_only_if_it_uses_cuda() {
    check_script(r#""$0" linger >/dev/null 2>&1 &"#).expect(125).says(&["verdict linger`), which was still running"]);
    check_script(r#""$0"; sleep 8 >/dev/null 2>&1 &"#).expect(0).says(&["(`sleep 8`), which was still running"]);
}

#[test]
fn a_kernel_that_never_finished_is_inconclusive() {
    let folder = Scratch::new();
    folder.softwarp("check --ignore leak ./app abandon").expect(125).says(&["cancelled"]);
    folder.softwarp("check ./app vanish").expect(125).says(&["still running when process"]);
    folder.softwarp("check ./app quit").expect(0).says(&["without its exit handlers"]);
}

#[test]
fn findings_that_cannot_be_recorded_are_no_pass() {
    for blocks in [0, 1] {
        let script = format!(r#""$0"; ulimit -f {blocks}; trap "" XFSZ; "$0" overrun"#);
        check_script(&script).expect(125).says(&["cannot record its findings"]);
    }
}

#[test]
fn a_finding_names_its_processes() {
    let printed = check_script(r#""$0" overrun "a b"; "$0"; "$0" overrun c"#).expect(1).says(&["1 finding"]);
    printed.says(&["in process ", "verdict overrun 'a b'`)", "verdict overrun c`)"]);
}

#[test]
fn a_suppression_hides_only_what_it_names() {
    let folder = Scratch::new();
    fs::write(folder.file("rules"), "global-race kernel:race_on_unwritten\n* kernel:fill<0>\n").unwrap();
    folder.softwarp("check --suppressions rules ./app race").expect(1).says(&["error[uninitialized-read]"]);
    folder.softwarp("check --suppressions rules ./app twice").expect(1).says(&["kernel `fill<1>`", "1 suppressed"]);
    folder.softwarp("check --suppressions rules ./app overrun").expect(0).says(&["no findings (1 suppressed)"]);
}

#[test]
fn a_program_that_skips_itself_for_want_of_a_device_is_inconclusive() {
    let printed = Scratch::new().softwarp("check ./app skip").env("CUDA_VISIBLE_DEVICES", "").expect(125);
    assert!(!printed.says(&["found no device"]).stderr.contains("exit handlers"));
}

#[test]
fn a_program_may_close_every_descriptor() {
    let folder = Scratch::new();
    folder.softwarp("check ./app close").expect(1).says(&["error[out-of-bounds]"]);
    assert_eq!(fs::read(folder.file("mine.txt")).unwrap(), b"");
}
