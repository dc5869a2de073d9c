//! The commands, flags and JSON keys that release 2 added, which every later release must keep.

use crate::Shell;
use crate::release_1::assert_flags;

const GLOBAL_FLAGS: &str = "io direct cache work-memory io-depth no-prefetch latency lock-timeout";
const POLICY_FLAGS: &str = "policy window read-size least-distance workers";

const COMMANDS: [(&str, &[&str]); 11] = [
    ("import", &["quote pad-rows"]),
    ("create-index", &["using"]),
    ("scan", &["unordered threads stop-after count null save-pages where", POLICY_FLAGS]),
    ("update", &["set index eq from to in where"]),
    ("delete", &["where"]),
    ("drop-column", &[]),
    ("rename-column", &[]),
    ("rename-table", &[]),
    ("compact", &["order-by"]),
    ("inspect", &["overflow"]),
    ("replay", &["batch compare", POLICY_FLAGS]),
];

#[test]
fn every_command_keeps_its_flags() {
    assert_flags(&COMMANDS, GLOBAL_FLAGS);
}

#[test]
fn the_statistics_keep_their_keys_and_types() {
    let stats = &Shell::with_flights().stats("")[0];
    assert!(stats["mean_distance"].is_f64() && stats["mean_in_flight"].is_f64(), "{stats}");
}
