//! Aligned columns for a terminal.
//!
//! The first rows are held back to choose the widths, and the rest stream. A cell is never cut: one
//! that is too wide pushes the rest of its line along. No text can move the cursor or reorder a
//! line.

use std::fmt::Write as _;
use std::io::{self, Write};

use forescan::ValueRef;
use unicode_width::UnicodeWidthStr;

const HELD_ROWS: usize = 1000;
const HELD_BYTES: usize = 1 << 20;
/// One long cell should not stretch every line.
const MAX_WIDTH: usize = 60;
const GAP: usize = 2;

#[derive(Clone)]
pub(super) struct Table {
    columns: Vec<Column>,
    /// The header and the first rows, until they are released.
    held: Vec<Vec<String>>,
    held_bytes: usize,
    cells: Vec<String>,
}

#[derive(Clone)]
struct Column {
    width: usize,
    right_aligned: bool,
}

impl Table {
    pub fn new(names: &[&str]) -> Self {
        let mut header = vec![String::new(); names.len()];
        header.iter_mut().zip(names).for_each(|(cell, name)| render(cell, ValueRef::Text(name)));
        let columns = header
            .iter()
            .map(|name| Column { width: name.width(), right_aligned: false })
            .collect();
        Self { columns, cells: header.clone(), held: vec![header], held_bytes: 0 }
    }

    pub fn write(&mut self, out: &mut impl Write, row: &[ValueRef<'_>]) -> io::Result<()> {
        self.cells.iter_mut().zip(row).for_each(|(cell, &value)| render(cell, value));
        if self.held.is_empty() {
            return self.write_line(out, &self.cells);
        }
        for ((column, cell), value) in self.columns.iter_mut().zip(&self.cells).zip(row) {
            use ValueRef::{Decimal, F64, I32, I64, U64};
            column.width = column.width.max(cell.width().min(MAX_WIDTH));
            column.right_aligned |= matches!(value, I32(_) | I64(_) | U64(_) | F64(_) | Decimal(_));
            self.held_bytes += size_of::<String>() + cell.len();
        }
        self.held.push(self.cells.clone());
        if self.held.len() > HELD_ROWS || self.held_bytes > HELD_BYTES {
            self.release(out)
        } else {
            Ok(())
        }
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Writes the header and the rows that were held back, if they still are.
    pub fn release(&mut self, out: &mut impl Write) -> io::Result<()> {
        let mut lines = std::mem::take(&mut self.held);
        if !lines.is_empty() {
            lines.insert(1, self.columns.iter().map(|column| "-".repeat(column.width)).collect());
        }
        lines.iter().try_for_each(|cells| self.write_line(out, cells))
    }

    fn write_line(&self, out: &mut impl Write, cells: &[String]) -> io::Result<()> {
        // Spaces are written only once something follows them.
        let mut spaces = 0;
        for (column, cell) in self.columns.iter().zip(cells) {
            let padding = column.width.saturating_sub(cell.width());
            let before = if column.right_aligned { padding } else { 0 };
            spaces += before;
            if !cell.is_empty() {
                (0..std::mem::take(&mut spaces)).try_for_each(|_| out.write_all(b" "))?;
                out.write_all(cell.as_bytes())?;
            }
            spaces += padding - before + GAP;
        }
        out.write_all(b"\n")
    }
}

fn render(cell: &mut String, value: ValueRef<'_>) {
    cell.clear();
    // Or each column would keep the memory of its longest cell.
    cell.shrink_to(4096);
    let ValueRef::Text(text) = value else {
        return write!(cell, "{value}").expect("a string takes any text");
    };
    for c in text.chars() {
        // Beside the control characters: the line and paragraph separators, and changes of writing
        // direction.
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            cell.extend(c.escape_default());
        } else {
            cell.push(c);
        }
    }
}
