//! The `forescan` program. Its commands are in this package's library.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    forescan_cli::commands::main()
}
