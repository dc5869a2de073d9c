//! `forescan completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Arguments;
use crate::console;

/// Print a script with which a shell completes commands and options
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(forescan completions bash)
  forescan completions fish > ~/.config/fish/completions/forescan.fish")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics if a write fails, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "forescan", &mut script);
        console::finish_output(io::stdout().write_all(&script))
    }
}
