//! From the events of a made-up program to its reports.

use softwarp_card::Card;
use softwarp_protocol::events::{Arithmetic, Listener};

use crate::fixtures::{Builder, DEFAULT_STREAM, FixtureProgram, streaming};
use crate::model::Bound;
use crate::record::Range;
use crate::report::MAX_LISTED_LAUNCHES;
use crate::rules::{Action, Memory};
use crate::timeline::{Span, SpanKind};
use crate::{Report, Work, render};

fn named(name: &str) -> Work {
    let mut work = streaming().0;
    work.kernel.name = name.into();
    work
}

fn spans(report: &Report, kind: SpanKind) -> Vec<&Span> {
    report.timeline.spans.iter().filter(|span| span.kind == kind).collect()
}

fn overlap(a: &Span, b: &Span) -> bool {
    a.start_ms < b.start_ms + b.ms && b.start_ms < a.start_ms + a.ms
}

fn parsed(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> serde_json::Value {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn launches_keep_the_order_of_their_calls_even_if_one_never_ends() {
    let mut program = FixtureProgram::new();
    let slow = program.start(2, &[], &named("slow"));
    program.start(3, &[], &named("hung"));
    let quick = program.start(4, &[], &named("quick"));
    program.recorder.counted(quick, named("quick"), Some(7.0));
    program.recorder.counted(slow, named("slow"), None);

    let report = program.report();
    let json = parsed(|out| render::json(&report, out));
    let kernels: Vec<_> = json["launches"].as_array().unwrap().iter().map(|launch| &launch["kernel"]).collect();
    assert_eq!(kernels, ["slow", "hung", "quick"]);
    assert_eq!(json["launches"][0]["counters"]["global_load_sectors"], 1 << 23);
    assert_eq!(json["launches"][0]["counters"]["fp32_flops"], 0);
    assert_eq!(json["launches"][1]["incomplete"], true);
    assert_eq!((report.kernels[0].kernel.as_str(), report.kernels[0].ms), ("quick", 7.0));
    assert!(render::terminal(&report).to_string().contains("1 launch faulted or never ended"));
}

#[test]
fn kernels_of_one_name_and_other_code_have_rows_of_their_own() {
    let mut program = FixtureProgram::new();
    for digest in [7, 9, 7] {
        let mut work = named("product");
        work.kernel.digest = digest;
        program.launch(DEFAULT_STREAM, &[], &work);
    }
    let report = program.report();
    let rows: Vec<_> = report.kernels.iter().map(|total| (total.kernel.as_str(), total.launches)).collect();
    assert_eq!(rows, [("product", 2), ("product #2", 1)]);
}

#[test]
fn the_autotuners_choice_is_shown_however_many_it_tried() {
    let mut program = FixtureProgram::new();
    let mut work = named("product");
    for tile in 1..=20 {
        work.kernel.digest = tile;
        program.recorder.tried(work.clone(), format!("TILE={tile}"));
    }
    work.kernel.digest = 17;
    program.launch(DEFAULT_STREAM, &[], &work);
    let report = program.report();
    assert_eq!((report.candidates.len(), report.launch_count()), (20, 1));
    for (text, mark) in [(render::terminal(&report).to_string(), "s* "), (render::html(&report).to_string(), "=chosen")]
    {
        let marked: Vec<&str> = text.lines().filter(|line| line.contains(mark)).collect();
        assert!(matches!(marked[..], [row] if row.ends_with("TILE=17")), "{text}");
    }
}

#[test]
fn a_launch_is_cheaper_behind_another_until_the_host_waits() {
    let mut program = FixtureProgram::new();
    program.launch(DEFAULT_STREAM, &[], &streaming().0);
    let second = program.launch(DEFAULT_STREAM, &[], &streaming().0);
    program.recorder.synchronized(&[second]);
    program.launch(DEFAULT_STREAM, &[], &streaming().0);
    let times: Vec<f64> = program.report().launches.iter().map(|launch| launch.ms()).collect();
    assert!(times[1] < times[0] && times[2] == times[0], "{times:?}");
}

#[test]
fn only_pinned_copies_overlap_a_later_kernel() {
    for pinned in [true, false] {
        let mut program = FixtureProgram::new();
        program.upload(2, "cudaMemcpyAsync", 1, 1 << 26, pinned);
        program.launch(3, &[], &streaming().0);
        let report = program.report();
        assert_eq!(overlap(spans(&report, SpanKind::Upload)[0], spans(&report, SpanKind::Kernel)[0]), pinned);
        assert_eq!(report.timeline.tracks, ["host calls", "stream 1", "stream 2"]);
    }
}

#[test]
fn only_kernels_that_leave_room_overlap() {
    for (blocks, overlapping) in [(8, true), (1000, false)] {
        let mut program = FixtureProgram::new();
        let work = Builder::new(blocks, 256).instructions(1, "fma.f32", 100_000, 32).0;
        program.launch(2, &[], &work);
        program.launch(3, &[], &work);
        let report = program.report();
        let kernels = spans(&report, SpanKind::Kernel);
        assert_eq!(overlap(kernels[0], kernels[1]), overlapping);
    }
}

#[test]
fn a_range_lasts_while_the_host_waits() {
    let mut program = FixtureProgram::new();
    program.recorder.open_range(Range::Thread(1), "step".into());
    let launch = program.launch(DEFAULT_STREAM, &[], &streaming().0);
    program.recorder.call_started("cudaDeviceSynchronize");
    program.recorder.synchronized(&[launch]);
    program.recorder.close_range(Range::Thread(1));

    let report = program.report();
    assert_eq!(spans(&report, SpanKind::Range)[0].ms, report.timeline.ms);
    assert_eq!(&*spans(&report, SpanKind::Wait)[0].name, "cudaDeviceSynchronize");
    let trace = parsed(|out| render::trace(&report, out));
    assert!(trace["traceEvents"].as_array().unwrap().iter().any(|event| event["ph"] == "X" && event["name"] == "step"));
}

#[test]
fn library_calls_are_summed_by_routine_and_bound() {
    let mut program = FixtureProgram::new();
    program.library_call("cublasSgemm", 1 << 32, 1 << 24);
    program.library_call("cublasSgemv", 1 << 29, 1 << 30);
    for _ in 0..200 {
        program.library_call("cublasSgemv", 512, 1024);
    }
    let report = program.report();
    let rows: Vec<_> =
        report.libraries.iter().map(|total| (&*total.routine, total.calls, total.bound.unwrap())).collect();
    assert_eq!(
        rows,
        [("cublasSgemv", 200, Bound::Launch), ("cublasSgemv", 1, Bound::Dram), ("cublasSgemm", 1, Bound::Issue)]
    );
    let on_timeline: f64 = spans(&report, SpanKind::Kernel).iter().map(|span| span.ms).sum();
    assert!((report.library_ms() - on_timeline).abs() < 1e-9);

    for text in [render::terminal(&report).to_string().replace('\n', " "), render::html(&report).to_string()] {
        assert!(text.contains("memory bandwidth bounds their work") && text.contains("fixed cost of 202 launches"));
        assert!(text.contains("cublasSgemm") && !text.contains("launched no kernel"), "{text}");
    }
}

#[test]
fn the_verdict_is_on_the_library_calls_that_take_longest() {
    let mut program = FixtureProgram::new();
    program.library_call("cublasSgemv", 1 << 31, 1 << 32);
    program.typed_call("cublasGemmEx", 1 << 34, 1 << 25, Arithmetic::Bits16);
    let text = render::terminal(&program.report()).to_string().replace('\n', " ");
    assert!(text.contains("memory bandwidth bounds their work"), "{text}");
}

#[test]
fn nothing_is_said_to_bound_library_calls_that_do_next_to_nothing() {
    let mut program = FixtureProgram::new();
    program.library_call("cublasSgemv", 12, 44);
    let text = render::terminal(&program.report()).to_string();
    assert!(text.contains("cublasSgemv") && !text.contains("operations on"), "{text}");
}

#[test]
fn library_calls_are_held_against_the_ridge_of_their_own_type() {
    for (arithmetic, verdict) in [(Arithmetic::Full, "FP32, so arithmetic"), (Arithmetic::Bits16, "FP16, so memory")] {
        let mut program = FixtureProgram::new();
        program.typed_call("cublasGemmEx", 100 << 30, 1 << 30, arithmetic);
        let page = render::html(&program.report()).to_string();
        assert!(page.contains(verdict) && page.contains("peak rates"), "{page}");
    }
}

#[test]
fn advice_with_nothing_at_stake_is_only_named() {
    let mut program = FixtureProgram::new();
    let tiny = Builder::new(1, 32).accesses(3, Memory::Shared, Action::Load, 1, |lane| lane * 32);
    program.launch(DEFAULT_STREAM, &[], &tiny.0);
    let text = render::terminal(&program.report()).to_string();
    assert!(text.contains("at this size: bank conflicts at kernel.cu:3.") && !text.contains("Fix:"), "{text}");
}

#[test]
fn copies_that_set_up_a_run_are_no_thing_to_fix() {
    let mut program = FixtureProgram::new();
    program.upload(DEFAULT_STREAM, "cudaMemcpy", 1, 1 << 26, false);
    program.launch(DEFAULT_STREAM, &[], &streaming().0);
    let text = render::terminal(&program.report()).to_string();
    assert!(text.contains("Copies between host and device take") && !text.contains("Fix:"), "{text}");
}

fn report_on(card: &str) -> Report {
    let mut program = FixtureProgram::new();
    program.recorder.runs_on(|| Card::named(card).unwrap().clone());
    // That drops the log so far, which must not lose the card.
    program.recorder.call_started("cudaProfilerStart");
    program.upload(DEFAULT_STREAM, "cudaMemcpy", 1, 1 << 20, true);
    let mut work = streaming().accesses(3, Memory::Global, Action::Store, 8, |lane| lane * 1024).0;
    work.shape.shared_bytes = 40 << 10;
    program.launch(DEFAULT_STREAM, &[], &work);
    program.library_call("cublasSgemm", 1 << 32, 1 << 24);
    program.report()
}

#[test]
fn a_card_with_rates_gets_its_own_times() {
    let faster = report_on("h200");
    assert!(faster.kernel_ms() < report_on("h100").kernel_ms());
    assert!(render::terminal(&faster).to_string().contains("Times are estimates for the H200.\n"));
    assert!(render::html(&faster).to_string().contains("% of the peak)"));
}

#[test]
fn a_card_without_rates_gets_counts_occupancy_and_advice_but_no_times() {
    let report = report_on("rtx4090");
    let json = parsed(|out| render::json(&report, out));
    assert_eq!(json["timing"], serde_json::json!({"source": "unknown", "device": "RTX 4090"}));
    assert_eq!(json["launches"][0]["occupancy"]["blocks_per_multiprocessor"], 2);
    assert_eq!(json["advice"][0]["kind"], "uncoalesced-access");
    assert!(!json.to_string().contains("ms\":"), "{json}");
    for text in [render::terminal(&report).to_string(), render::html(&report).to_string()] {
        assert!(text.contains("the rates of the RTX 4090 have not been measured") && text.contains("Uncoalesced"));
        assert!(!["µs", " ms", "NaN", "at stake"].iter().any(|word| text.contains(word)), "{text}");
    }
}

#[test]
fn the_program_can_choose_the_window() {
    let mut program = FixtureProgram::new();
    for (call, kernel) in [("cudaFree", "before"), ("cudaProfilerStart", "inside"), ("cudaProfilerStop", "after")] {
        program.recorder.call_started(call);
        program.launch(DEFAULT_STREAM, &[], &named(kernel));
    }
    let report = program.report();
    assert_eq!(report.launches.iter().map(|launch| &launch.summary.kernel).collect::<Vec<_>>(), ["inside"]);
}

#[test]
fn the_programs_text_stays_text() {
    const MARKUP: &str = "<script>'\"&\u{1b}[2J";
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("<script>.cu");
    std::fs::write(&source, [b"\xef\xbb\xbf", MARKUP.as_bytes(), b"\r\n// caf\xe9\r\n"].concat()).unwrap();
    let mut work = named(MARKUP);
    for place in work.lines.iter_mut().flat_map(|line| &mut line.place) {
        place.file = source.to_str().unwrap().into();
    }

    let mut program = FixtureProgram::new();
    program.recorder.open_range(Range::Id(1), MARKUP.into());
    program.launch(DEFAULT_STREAM, &[], &work);
    let report = Report { program: MARKUP.into(), ..program.report() };
    let page = render::html(&report).to_string();
    assert!(!page.contains("<script") && page.contains("&lt;script&gt;&#39;&quot;&amp;") && page.contains("// café"));
    assert!(!render::terminal(&report).to_string().contains('\u{1b}'));
}

#[test]
fn a_missing_source_or_an_idle_program_still_gives_a_page() {
    let mut program = FixtureProgram::new();
    assert!(render::html(&program.report()).to_string().contains("The program launched no kernel."));
    program.launch(DEFAULT_STREAM, &[], &streaming().0);
    let page = render::html(&program.report()).to_string();
    assert!(page.contains("kernel.cu (cannot be read") && page.contains("4 sectors, the fewest possible"));
}

#[test]
fn very_many_launches_give_a_small_page_that_says_so() {
    let mut program = FixtureProgram::new();
    let launches = MAX_LISTED_LAUNCHES + 7;
    let work = Builder::new(1, 32).instructions(1, "add.f32", 1, 32).0;
    for _ in 0..launches {
        program.launch(DEFAULT_STREAM, &[], &work);
    }
    let report = program.report();
    assert_eq!((report.unlisted_launches, report.kernels[0].counters.flops()), (7, 32 * launches as u64));
    let page = render::html(&report).to_string();
    assert!(page.len() < 50_000, "{} bytes", page.len());
    assert!(page.contains("All 100007 launches are summed") && page.contains("The first 100000 of 200014 spans"));
}
