//! CSV that imports back to the same rows.
//!
//! NULL is an empty field, so a row of NULLs looks like the empty rows of a spreadsheet, which
//! import skips. An export that may hold such a row therefore *signs* its header, by quoting one
//! name that needs no quotes: `"id",note`. Other CSV readers see no difference. A header with fewer
//! than two plain words cannot be signed, and under it the row itself begins with a tab.

use std::borrow::Cow;
use std::io::{self, Write};
use std::mem;

use forescan::ValueRef;

use super::{Nulls, write_plain};
use crate::csv::{is_totals_label, needs_quotes, signature};

/// An export shorter than this is signed only if it does hold a row of NULLs.
const HELD_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Csv {
    names: Vec<String>,
    nulls: Nulls,
    spreadsheet_safe: bool,
    /// The first rows, until the header is written.
    held: Option<Vec<u8>>,
    /// The name that signs the header, if one can.
    signature: Option<usize>,
    has_blank_row: bool,
    /// With one column, only a NULL in the very last row needs the tab, so it waits for the next.
    owes_blank_row: bool,
}

impl Csv {
    pub fn new(names: &[&str], nulls: Nulls, spreadsheet_safe: bool) -> Self {
        Self {
            names: names.iter().map(|&name| name.into()).collect(),
            nulls,
            spreadsheet_safe,
            held: Some(Vec::new()),
            signature: signature(names.iter().copied()),
            has_blank_row: false,
            owes_blank_row: false,
        }
    }

    pub fn write(&mut self, out: &mut impl Write, row: &[ValueRef<'_>]) -> io::Result<()> {
        let Some(mut held) = self.held.take() else { return self.write_row(out, row) };
        self.write_row(&mut held, row)?;
        if held.len() < HELD_BYTES {
            self.held = Some(held);
            return Ok(());
        }
        self.write_header(out, self.nulls.marker.is_empty() && !self.nulls.never_fill_a_row)?;
        out.write_all(&held)
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    /// Writes a row that [`make_line`](Self::make_line) has made, once the header is out.
    pub fn write_line(&mut self, out: &mut impl Write, line: &[u8]) -> io::Result<()> {
        if mem::replace(&mut self.owes_blank_row, line == b"\n") {
            out.write_all(b"\n")?;
        }
        if self.owes_blank_row { Ok(()) } else { out.write_all(line) }
    }

    pub fn finish(&mut self, out: &mut impl Write) -> io::Result<()> {
        if let Some(held) = self.held.take() {
            self.write_header(out, self.has_blank_row)?;
            out.write_all(&held)?;
        }
        out.write_all(if self.owes_blank_row { b"\t\n" } else { b"" })
    }

    fn write_header(&self, out: &mut impl Write, signed: bool) -> io::Result<()> {
        for (position, name) in self.names.iter().enumerate() {
            out.write_all(if position > 0 { b"," } else { b"" })?;
            // Only below the header could a bare `Total` make import take its line for totals.
            let quoted = needs_quotes(name) && !is_totals_label(name);
            self.write_text(out, name, quoted || (signed && self.signature == Some(position)))?;
        }
        out.write_all(b"\n")
    }

    fn is_blank(&self, row: &[ValueRef<'_>]) -> bool {
        self.nulls.marker.is_empty() && row.iter().all(|value| value.is_null())
    }

    fn write_row(&mut self, out: &mut impl Write, row: &[ValueRef<'_>]) -> io::Result<()> {
        let is_blank = self.is_blank(row);
        self.has_blank_row |= is_blank;
        if mem::replace(&mut self.owes_blank_row, is_blank && row.len() == 1) {
            out.write_all(b"\n")?;
        }
        if self.owes_blank_row { Ok(()) } else { self.make_line(out, row) }
    }

    /// Writes a row as it is when it is not the last.
    pub fn make_line(&self, out: &mut impl Write, row: &[ValueRef<'_>]) -> io::Result<()> {
        let marker = &self.nulls.marker;
        if self.signature.is_none() && row.len() != 1 && self.is_blank(row) {
            out.write_all(b"\t")?;
        }
        for (position, &value) in row.iter().enumerate() {
            if position > 0 {
                out.write_all(b",")?;
            }
            match value {
                ValueRef::Null => out.write_all(marker.as_bytes())?,
                ValueRef::Text(text) => {
                    self.write_text(out, text, needs_quotes(text) || text == marker)?
                }
                _ => write_plain(out, value)?,
            }
        }
        out.write_all(b"\n")
    }

    fn write_text(&self, out: &mut impl Write, text: &str, quoted: bool) -> io::Result<()> {
        let text = if self.spreadsheet_safe { Cow::Owned(disarm(text)) } else { text.into() };
        if !quoted {
            return out.write_all(text.as_bytes());
        }
        out.write_all(b"\"")?;
        for (position, piece) in text.split('"').enumerate() {
            out.write_all(if position > 0 { b"\"\"" } else { b"" })?;
            out.write_all(piece.as_bytes())?;
        }
        out.write_all(b"\"")
    }
}

/// Puts an apostrophe wherever a cell could begin with a formula. A spreadsheet that splits lines
/// at another delimiter does not see our quotes, so any delimiter or line end may begin a cell.
fn disarm(text: &str) -> String {
    // Spreadsheets ignore quotes and leading spaces when they look for a formula.
    let is_formula = |cell: &str| {
        let cell = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        cell.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let mut safe = String::with_capacity(text.len());
    for cell in text.split_inclusive([',', ';', '\t', '\r', '\n']) {
        if is_formula(if safe.is_empty() { text } else { cell }) {
            safe.push('\'');
        }
        safe += cell;
    }
    safe
}
