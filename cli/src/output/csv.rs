//! CSV that imports back to the same rows.
//!
//! NULL is an empty field, so a row of NULLs looks like a blank line, which import would skip. Such
//! a row ends in CRLF where all the others end in LF: import takes the hint, and other CSV readers
//! see no difference.

use std::io::{self, Write};
use std::mem;

use forescan::ValueRef;

use super::write_plain;
use crate::csv::{is_totals_label, needs_quotes};

pub(super) struct Csv {
    spreadsheet_safe: bool,
    /// Below the header, a bare `Total` could make import take its row for one of totals.
    is_below_header: bool,
    /// With one column, only a NULL in the very last row needs the hint, so its line end waits for
    /// the next row.
    owes_line_end: bool,
}

impl Csv {
    pub fn begin(out: &mut impl Write, names: &[&str], spreadsheet_safe: bool) -> io::Result<Self> {
        let mut csv = Self { spreadsheet_safe, is_below_header: false, owes_line_end: false };
        csv.write(out, &names.iter().map(|name| ValueRef::Text(name)).collect::<Vec<_>>())?;
        Ok(Self { is_below_header: true, ..csv })
    }

    pub fn write(&mut self, out: &mut impl Write, row: &[ValueRef<'_>]) -> io::Result<()> {
        if mem::replace(&mut self.owes_line_end, matches!(row, [ValueRef::Null])) {
            out.write_all(b"\n")?;
        }
        if self.owes_line_end {
            return Ok(());
        }
        for (position, &value) in row.iter().enumerate() {
            if position > 0 {
                out.write_all(b",")?;
            }
            match value {
                ValueRef::Null => {}
                ValueRef::Text(text) => self.write_text(out, text)?,
                _ => write_plain(out, value)?,
            }
        }
        out.write_all(if row.iter().all(|value| value.is_null()) { b"\r\n" } else { b"\n" })
    }

    pub fn finish(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(if self.owes_line_end { b"\r\n" } else { b"" })
    }

    fn write_text(&self, out: &mut impl Write, text: &str) -> io::Result<()> {
        // Spreadsheets ignore quotes and leading spaces when they look for a formula, but not an
        // apostrophe.
        let is_formula =
            self.spreadsheet_safe && text.trim_start().starts_with(['=', '+', '-', '@']);
        if !needs_quotes(text) || !self.is_below_header && is_totals_label(text) {
            out.write_all(if is_formula { b"'" } else { b"" })?;
            return out.write_all(text.as_bytes());
        }
        out.write_all(if is_formula { b"\"'" } else { b"\"" })?;
        for (position, piece) in text.split('"').enumerate() {
            out.write_all(if position > 0 { b"\"\"" } else { b"" })?;
            out.write_all(piece.as_bytes())?;
        }
        out.write_all(b"\"")
    }
}
