//! Statuses and signals pass through, and the libraries live alongside what the host program does.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;

use crate::support::{BEHAVIOURS, Run, SUM, behave, fixture, softwarp};

const ENGINES: [&str; 2] = ["run --engine jit", "run --engine interp"];

fn send(child: &Child, signal: i32) {
    // SAFETY: `kill` takes plain values, and the child has not been waited for, so its number is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

#[test]
fn the_programs_status_is_ours() {
    behave("run").args(["exit", "42"]).expect(42).prints(SUM);
    assert_eq!(behave("run").arg("abort").output().unwrap().status.signal(), Some(libc::SIGABRT));
}

#[test]
fn only_children_that_succeed_have_leaks() {
    let check = |script| {
        let mut command = softwarp(["check", "sh", "--", "-c", script]);
        command.arg(&*BEHAVIOURS);
        command
    };
    check(r#""$0" exit 3; "$0""#).expect(0).says(&["no findings", "not checked: leaks"]);
    check(r#""$0" exit 0; "$0""#).expect(1).says(&["error[leak]"]);
}

#[test]
fn a_signal_stops_an_endless_kernel() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let (mut child, line) = behave("run").arg("spin").start();
        assert_eq!(line, "spinning\n");
        send(&child, signal);
        // The pipe closes only when the program has gone too.
        child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
    }
}

#[test]
fn a_report_is_written_after_an_interruption() {
    let folder = tempfile::tempdir().unwrap();
    for verb in ["check", "profile"] {
        let (mut child, _) = behave(&format!("{verb} --json {verb}.json")).arg("spin").current_dir(&folder).start();
        send(&child, libc::SIGINT);
        assert!(!child.wait().unwrap().success());
        assert!(std::fs::read_to_string(folder.path().join(format!("{verb}.json"))).unwrap().contains("\"version\""));
    }
}

#[test]
fn the_time_limit_says_where_the_threads_were() {
    for engine in ENGINES {
        behave(&format!("{engine} --timeout 2")).arg("spin").expect(124).says(&[
            "time limit",
            "endless",
            "behaviours.cu:16",
        ]);
    }
}

#[test]
fn the_time_limit_stops_orphans() {
    let script = "(setsid sleep 100 >/dev/null 2>&1 & echo $!); sleep 1000; true";
    let printed = softwarp(["run", "--timeout", "1", "sh", "-c", script]).expect(124).says(&["time limit"]);
    assert!(!std::path::Path::new("/proc").join(printed.stdout.trim_end()).exists());
}

#[test]
fn a_signal_stops_orphans_even_if_they_ignore_it() {
    let script = "(trap '' TERM; setsid sleep 100 &); echo started; exec sleep 100";
    let (mut child, _) = softwarp(["run", "sh", "-c", script]).start();
    send(&child, libc::SIGTERM);
    child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_child_from_before_the_run_is_left_alone() {
    let script = r#"exec "$0" run --device cpu --timeout 0.1 sleep 1000 2> >(sed s/softwarp/piped/)"#;
    let printed = std::process::Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_softwarp")]).expect(124);
    assert!(printed.stdout.starts_with("piped: stopped"), "{}", printed.stdout);
}

#[test]
fn the_host_keeps_its_handlers_children_and_rounding() {
    for engine in ENGINES {
        behave(engine).arg("handler").expect(0).prints(&format!("{SUM}recovered\ncudaErrorIllegalAddress\n"));
        behave(engine).arg("fork").expect(0).prints(&format!("{SUM}child 3\n{SUM}"));
        behave(engine).arg("rounding").expect(0).prints("0x1.555556p-2 1\n");
        behave(engine).arg("at-exit").expect(0).prints(&SUM.repeat(2));
    }
}

#[test]
fn the_faults_by_which_check_watches_the_host_stay_hidden() {
    let printed = behave("check").arg("share").expect(0).prints("1 2\n");
    assert!(printed.stderr.starts_with("softwarp check: no findings"), "{}", printed.stderr);
}

#[test]
fn address_sanitizer_can_be_on() {
    for engine in ENGINES {
        let mut command = softwarp(engine.split(' '));
        command.args(["--nvcc-flags", "-Xcompiler -fsanitize=address"]).arg(fixture("behaviours.cu"));
        command.expect(0).prints(SUM);
        command.arg("wild").expect(0).prints("cudaErrorIllegalAddress\n");
    }
}

#[test]
fn a_library_may_have_much_static_thread_local_storage() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"
        echo '__thread char room[100000]; int first(void) { return room[0] + 7; }' > big.c
        echo 'int first(void); int main(int count, char **words) { return first() + count; }' > main.c
        cc -shared -fPIC -ftls-model=initial-exec big.c -o big.so && cc main.c ./big.so -o app && ./app '' two"#;
    softwarp(["run", "sh", "-c", script]).current_dir(&folder).expect(10);
}

#[test]
fn a_huge_grid_or_allocation_costs_nothing_until_it_is_used() {
    for words in ENGINES.into_iter().chain(["check", "profile"]) {
        // The kernel traps, which is a finding.
        behave(words)
            .arg("much")
            .expect((words == "check").into())
            .prints("cudaSuccess\ncudaErrorLaunchFailure\nsmall\n");
    }
}

#[test]
fn output_past_the_printf_buffer_is_not_lost() {
    const CAPACITY: usize = 8_650_752;
    behave("run").arg("flood").expect(0).prints(&format!("{:999}\n", 0).repeat(2 * CAPACITY / 1000));
}

#[test]
fn an_address_space_limit_is_adapted_to_or_named() {
    for words in ENGINES.into_iter().chain(["check"]) {
        behave(words).limit(libc::RLIMIT_AS, 4 << 30).expect(0).prints(SUM);
    }
    behave("run --engine interp").limit(libc::RLIMIT_AS, 128 << 20).expect(125).says(&["ulimit -v"]);
}
