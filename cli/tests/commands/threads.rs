//! `scan --threads`.

use crate::usage::closed_pipe;
use crate::{Outcome, Shell, assert_mentions};

/// About 800 pages, which make three parts for two threads. `note` is NULL in runs, and at the end.
fn shell() -> Shell {
    let shell = Shell::new();
    let row = |id: u64| {
        let note = if id / 700 % 2 == 1 || id > 29_990 { String::new() } else { "é".repeat(150) };
        format!("{id},{},{},{note}\n", id * 7919 % 1009, id as f64 / 8.0)
    };
    let import = "import db t - --no-header --schema id:i64,n:decimal(1),x:f64,note:text?";
    shell.feed(import, &(0..30_000).map(row).collect::<String>()).ok();
    shell.run("create-index db t n --on n").ok();
    shell
}

#[test]
fn threads_print_just_what_one_does() {
    let shell = shell();
    for options in [
        "",
        "--columns note",
        "--format table --reverse",
        "--index n --format jsonl --cache 1MiB",
        "--index n --from 500 --reverse --where 'note is null' --null NA",
        "--limit 20900 --columns note",
        "--index n --limit 3 --repeat 2",
        "--limit 0",
        "--where id=29000",
        "--index n --eq 2000",
        "--sum id --repeat 2 --cold=pool",
        "--index n --sum n --unordered",
        "--sum x --where 'n<100'",
    ] {
        let scan =
            |threads| shell.run(&format!("scan db t {options} --threads {threads}")).ok().out;
        let expected = scan(1);
        assert!(scan(2) == expected && scan(7) == expected, "{options}");
    }
}

#[test]
fn unordered_threads_print_each_row_once() {
    let shell = shell();
    let sorted = |options: &str| {
        let mut ids: Vec<u64> =
            shell.ids(options).split(' ').map(|id| id.parse().unwrap()).collect();
        ids.sort();
        ids
    };
    assert!(sorted("--unordered --threads 3").into_iter().eq(0..30_000));
    let some = sorted("--index n --to 600");
    assert!(sorted("--index n --to 600 --unordered --threads 256 --cache 1MiB") == some);
    let mut few = sorted("--index n --to 600 --unordered --threads 3 --limit 9000");
    few.dedup();
    assert!(few.len() == 9000 && few.iter().all(|id| some.binary_search(id).is_ok()));
}

#[test]
fn the_statistics_are_those_of_all_threads() {
    let shell = shell();
    for options in ["--sum id", "--columns id", "--index n --columns id --unordered"] {
        let options = format!("{options} --repeat 2 --cold=pool");
        let (one, three) = (shell.stats(&options), shell.stats(&format!("{options} --threads 3")));
        assert_eq!(three.len(), 2);
        for (one, three) in one.iter().zip(&three) {
            for key in ["rows", "heap_fetches", "heap_pages_read", "index_pages_read", "io_method"]
            {
                assert_eq!(one[key], three[key], "{options}: {key}");
            }
        }
    }
    for run in shell.stats("--limit 5 --threads 2 --repeat 2 --cold=pool") {
        assert_eq!(run["rows"], 5);
        assert!(run["heap_pages_read"].as_u64().unwrap() < 20, "{run}");
    }
}

#[test]
fn a_float_sum_keeps_its_precision_and_its_overflow_across_threads() {
    let sum = |values: [&str; 4]| {
        let shell = Shell::new();
        // Two rows fill a page.
        let rows = values.map(|value| format!("{value},{}\n", "x".repeat(3000))).concat();
        shell.feed("import db t - --no-header --schema v:f64,pad:text", &rows).ok();
        shell.run("scan db t --sum v --threads 2")
    };
    assert_eq!(sum(["1", "2", "3", "4"]).ok().out, "rows,sum\n4,10.0\n");
    assert_eq!(sum(["1e100", "1", "-1e100", "0.5"]).ok().out, "rows,sum\n4,1.5\n");
    assert_eq!(sum(["1", "1", "1", "-inf"]).ok().out, "rows,sum\n4,-inf\n");
    sum(["1", "1", "1e308", "1e308"]).fails(&["overflows"]);
}

#[test]
fn threads_end_at_a_closed_pipe_or_at_damage() {
    let shell = shell();
    for options in ["", "--unordered", "--sum id"] {
        let mut command = shell.command(&format!("scan db t --threads 2 {options}"));
        assert_eq!(Outcome::from(command.stdout(closed_pipe()).output().unwrap()).ok().err, "");
    }
    let (path, mut bytes) = shell.files("db").into_iter().max_by_key(|file| file.1.len()).unwrap();
    let late = bytes.len() * 3 / 4;
    bytes[late] ^= 1;
    std::fs::write(path, bytes).unwrap();
    for options in ["", "--unordered", "--sum id"] {
        shell.run(&format!("scan db t --threads 2 {options}")).fails(&["page"]);
    }
}

#[test]
fn what_threads_cannot_do_is_refused() {
    let shell = Shell::with_flights();
    for options in ["0", "257", "2 --trace t.html", "2 --sum id --limit 1"] {
        let outcome = shell.run(&format!("scan db t --threads {options}"));
        assert_eq!(outcome.status, Some(2), "{options}");
        assert_mentions(&outcome.err, &["--threads"]);
    }
    for options in ["--columns nope", "--sum nope"] {
        assert_eq!(shell.run(&format!("scan db t --threads 2 {options}")).fails(&["nope"]).out, "");
    }
}
