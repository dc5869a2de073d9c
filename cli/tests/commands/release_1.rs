//! The commands, flags and JSON keys of release 1, which every later release must keep.

use crate::Shell;

const GLOBAL_FLAGS: &str = "io direct cache work-memory io-depth no-prefetch latency";
const SELECTION_FLAGS: &str = "index eq from to in";
const CSV_FLAGS: &str = "null delimiter no-trim skip-rows keep-all-rows no-header decimal-comma \
                         decimal-point date-format encoding";

const COMMANDS: [(&str, &[&str]); 15] = [
    ("demo", &["dir trace"]),
    ("import", &["schema fill-factor commit-every", CSV_FLAGS]),
    ("create-index", &["on include unique"]),
    (
        "scan",
        &[
            "reverse limit columns sum format spreadsheet-safe explain trace cold repeat",
            SELECTION_FLAGS,
        ],
    ),
    ("delete", &[SELECTION_FLAGS]),
    ("add-column", &[]),
    ("drop-index", &[]),
    ("drop-table", &[]),
    ("vacuum", &[]),
    ("check", &[]),
    ("info", &[]),
    ("inspect", &["index page"]),
    ("backup", &[]),
    ("replay", &["pattern limit stop-after explain trace"]),
    ("completions", &[]),
];

/// Checks that each command's help offers its own lists of flags, and the global ones.
pub(crate) fn assert_flags(commands: &[(&str, &[&str])], global: &str) {
    let shell = Shell::new();
    for (command, lists) in commands {
        let help = shell.run(&format!("{command} --help")).ok().out;
        let offered: Vec<_> = help
            .lines()
            .filter_map(|line| line.trim_start().strip_prefix("--")?.split([' ', '[']).next())
            .collect();
        for flag in lists.iter().chain([&global]).flat_map(|list| list.split_whitespace()) {
            assert!(offered.contains(&flag), "{command} has lost --{flag}");
        }
    }
}

#[test]
fn every_command_keeps_its_flags() {
    assert_flags(&COMMANDS, GLOBAL_FLAGS);
}

#[test]
fn the_statistics_keep_their_keys_and_types() {
    let stats = &Shell::with_flights().stats("")[0];
    let counters = "rows heap_pages_read index_pages_read reads page_requests repeats hits waits \
                    max_in_flight max_pinned pages_unused heap_fetches index_searches pauses yields resets";
    for key in counters.split_whitespace() {
        assert!(stats[key].is_u64(), "{key}: {stats}");
    }
    for key in ["elapsed_ms", "simulated_latency_ms", "wait_ms"] {
        assert!(stats[key].is_f64(), "{key}: {stats}");
    }
    assert!(stats["io_method"].is_string() && stats["direct"].is_boolean(), "{stats}");
}
