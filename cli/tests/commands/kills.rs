//! A real process is killed with SIGKILL, and the database holds just what was committed.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Child;
use std::time::Duration;
use std::{env, fs, thread};

use crate::{Shell, numbered};

/// Kills a process that must still be at work.
#[track_caller]
fn kill(mut child: Child) {
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None, "it had ended by itself");
}

#[test]
fn a_killed_import_leaves_the_database_as_it_was() {
    let shell = Shell::with_rows(100);
    let before = shell.contents();
    for table in ["t", "new"] {
        let mut child = shell
            .start(&format!("import db {table} - --schema id:i64,n:i64,pad:text --cache 1MiB"));
        // A pipe holds little, so when this returns the rows have overflowed the cache.
        child.stdin.as_mut().unwrap().write_all(numbered(100..20_000).as_bytes()).unwrap();
        kill(child);
        assert_eq!(shell.contents(), before);
    }
}

#[test]
fn a_killed_index_build_leaves_the_whole_index_or_nothing() {
    let shell = Shell::with_rows(20_000);
    let file_count = || fs::read_dir(shell.path("db")).unwrap().count();
    let (before, files) = (shell.contents(), file_count());
    let build = "create-index db t n --on n,pad --work-memory 1MiB";

    let reading = shell.start(&format!("{build} --latency 60s"));
    thread::sleep(Duration::from_millis(100));
    kill(reading);
    assert_eq!(shell.contents(), before);

    // The kill usually comes while the file is being written, but the build may outrun it.
    let mut writing = shell.start(build);
    while file_count() == files && writing.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_micros(200));
    }
    writing.kill().unwrap();
    writing.wait().unwrap();
    let killed = shell.contents();
    shell.run(build).ok();
    assert!(killed == before || killed == shell.contents());
    assert_eq!(file_count(), files + 1);
}

/// `FORESCAN_KILLS=200` makes this thorough.
#[test]
fn no_acknowledged_commit_is_lost() {
    const KILLS_PER_DATABASE: u64 = 10;
    let kills: u64 = env::var("FORESCAN_KILLS").map_or(5, |kills| kills.parse().unwrap());
    let mut database = None;
    for seed in 0..kills {
        if seed % KILLS_PER_DATABASE == 0 {
            let shell = Shell::with_rows(1);
            shell.run("create-index db t n --on n").ok();
            database = Some((shell, 1));
        }
        let (shell, rows) = database.as_mut().unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        let batch = random.choice([1, 7, 100, 1500]).unwrap();
        let acknowledged = *rows + import_until_killed(shell, *rows, batch, &mut random);

        shell.run("check db").ok();
        let ids: Vec<u64> =
            shell.ids("--index id").split(' ').map(|id| id.parse().unwrap()).collect();
        *rows = ids.len() as u64;
        assert!(ids.into_iter().eq(0..*rows), "seed {seed}: the ids have gaps");
        // One more batch may have been committed, and not yet acknowledged.
        assert!(
            [acknowledged, acknowledged + batch].contains(rows),
            "seed {seed}: {acknowledged} rows were acknowledged, and {rows} are there"
        );
    }
}

/// Returns the last total that the import printed.
fn import_until_killed(shell: &Shell, first: u64, batch: u64, random: &mut fastrand::Rng) -> u64 {
    let mut child = shell.start(&format!("import db t - --commit-every {batch} --cache 1MiB"));
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    let feeder = thread::spawn(move || {
        for start in (first..).step_by(500) {
            let file = numbered(start..start + 500);
            let rows = if start == first { &file } else { file.split_once('\n').unwrap().1 };
            if input.write_all(rows.as_bytes()).is_err() {
                break;
            }
        }
    });
    // Most kills come after a commit, however slow the machine. The rest may hit the opening.
    let mut printed = String::new();
    if random.u8(..5) > 0 {
        output.read_line(&mut printed).unwrap();
    }
    thread::sleep(Duration::from_micros(random.u64(..60_000)));
    kill(child);
    feeder.join().unwrap();
    output.read_to_string(&mut printed).unwrap();
    printed.lines().last().map_or(0, |line| line["committed ".len()..].parse().unwrap())
}
