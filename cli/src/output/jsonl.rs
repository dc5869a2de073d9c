//! One JSON object a row. Numbers keep all their digits; what JSON has no type for is a string.

use std::io::{self, Write};

use forescan::ValueRef;

use super::write_plain;

#[derive(Clone)]
pub(super) struct JsonLines {
    /// What comes before each value: `"id":`, `,"note":`.
    keys: Vec<String>,
}

impl JsonLines {
    pub fn new(names: &[&str]) -> io::Result<Self> {
        let key = |(position, name)| {
            Ok(format!("{}{}:", if position > 0 { "," } else { "" }, serde_json::to_string(name)?))
        };
        Ok(Self { keys: names.iter().enumerate().map(key).collect::<io::Result<_>>()? })
    }

    pub fn write(&self, out: &mut impl Write, row: &[ValueRef<'_>]) -> io::Result<()> {
        out.write_all(b"{")?;
        for (key, &value) in self.keys.iter().zip(row) {
            out.write_all(key.as_bytes())?;
            match value {
                ValueRef::Null => out.write_all(b"null")?,
                ValueRef::Text(text) => serde_json::to_writer(&mut *out, text)?,
                ValueRef::F64(float) if float.is_finite() => write_plain(out, value)?,
                ValueRef::Bool(_)
                | ValueRef::I32(_)
                | ValueRef::I64(_)
                | ValueRef::U64(_)
                | ValueRef::Decimal(_) => {
                    write_plain(out, value)?;
                }
                // The extra backslash escapes the one that `\x00ff` begins with.
                ValueRef::Bytes(_) => write!(out, "\"\\{value}\"")?,
                _ => write!(out, "\"{value}\"")?,
            }
        }
        out.write_all(b"}\n")
    }
}
