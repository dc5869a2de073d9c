//! Reads a source as numbered lines of text, which end in LF, CR or CRLF.
//!
//! `encoding_rs_io` does the decoding. The top of the text can be read ahead and sampled, so that
//! the layout of even a pipe can be found without losing any of it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::{Error, Result, refuse};
use super::options::Options;
use super::source::Source;

const CHUNK_BYTES: usize = 64 << 10;
/// Enough for a header of 1,000 of the longest names, and a few rows.
const SAMPLE_BYTES: usize = 1 << 20;
/// The engine takes rows of 64 MiB. Quotes and bytes are twice as long in CSV, and numbers longer.
const RECORD_BYTES: usize = (128 << 20) + (64 << 10);
pub(super) const TOO_LONG: &str = "the row is over the limit of 64 MiB or 65,536 fields";

pub(super) struct Lines {
    /// The number of the last line that was read, counting from 1.
    pub number: u64,
    /// Whether that line ended in CR, which an LF may yet follow.
    pub after_cr: bool,
    /// The text that was read ahead, and then the rest.
    text: Chain<Cursor<Vec<u8>>, BufReader<Box<dyn Read + Send>>>,
    file: Option<Arc<File>>,
    encoding: Option<&'static Encoding>,
    bytes_read: Arc<AtomicU64>,
    line: Vec<u8>,
}

impl Lines {
    pub fn new(source: Source, options: &Options) -> Self {
        // UTF-8 passes through as it is, so that a bad byte is reported and not replaced.
        let encoding = options.encoding.filter(|&encoding| encoding != UTF_8);
        let (file, bytes_read) = (source.file.clone(), source.position.clone());
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(encoding.is_none())
            .bom_override(true)
            .strip_bom(true)
            .build_with_buffer(source, vec![0; CHUNK_BYTES])
            .expect("the buffer holds a character");
        let text =
            Cursor::default().chain(BufReader::with_capacity(CHUNK_BYTES, Box::new(text) as _));
        Self { number: 0, after_cr: false, text, file, encoding, bytes_read, line: Vec::new() }
    }

    /// The source from its start, unless it is a stream.
    pub fn source(&self) -> Option<Source> {
        self.file.clone().map(Source::file)
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Reads ahead until the sample has at least `lines` lines, or is full.
    pub fn read_ahead(&mut self, lines: usize) -> Result<()> {
        let (top, rest) = self.text.get_mut();
        let top = top.get_mut();
        let is_short =
            |top: &[u8], end| lines > top.len() || memchr::memchr_iter(end, top).count() < lines;
        while top.len() < SAMPLE_BYTES && is_short(top, b'\n') && is_short(top, b'\r') {
            let chunk = rest.fill_buf().map_err(unreadable)?;
            top.extend_from_slice(chunk);
            if chunk.is_empty() {
                // The sample is of whole lines, and a terminal must not be asked for more.
                top.extend(top.last().filter(|end| !b"\r\n".contains(end)).map(|_| b'\n'));
                *rest = BufReader::new(Box::new(io::empty()));
                break;
            }
            let length = chunk.len();
            rest.consume(length);
        }
        Ok(())
    }

    /// The whole lines that were read ahead, to be read without taking them from here.
    pub fn sample(&self) -> Self {
        let top = self.text.get_ref().0.get_ref();
        let length = memchr::memrchr2(b'\r', b'\n', top).map_or(0, |end| end + 1);
        let mut sample = Self::new(Source::stream(io::empty()), &Options::default());
        *sample.text.get_mut().0 = Cursor::new(top[..length].to_vec());
        sample
    }

    /// Adds the next line to `text`, which began on `first_line`. Returns false at the end.
    pub fn append_to(&mut self, text: &mut String, first_line: u64) -> Result<bool> {
        self.line.clear();
        loop {
            let chunk = self.text.fill_buf().map_err(unreadable)?;
            if mem::take(&mut self.after_cr) && chunk.starts_with(b"\n") {
                // Within quotes, a CRLF is kept whole.
                text.extend((!text.is_empty()).then_some('\n'));
                self.text.consume(1);
                continue;
            }
            if chunk.is_empty() && self.line.is_empty() {
                return Ok(false);
            } else if chunk.is_empty() {
                self.line.push(b'\n');
                break;
            }
            let end = memchr::memchr2(b'\r', b'\n', chunk);
            let length = end.map_or(chunk.len(), |end| end + 1);
            self.line.extend_from_slice(&chunk[..length]);
            self.text.consume(length);
            if text.len() + self.line.len() > RECORD_BYTES {
                refuse!(first_line, "{TOO_LONG}");
            } else if end.is_some() {
                break;
            }
        }
        self.number += 1;
        self.after_cr = self.line.ends_with(b"\r");
        text.push_str(self.checked_line()?);
        Ok(true)
    }

    fn checked_line(&self) -> Result<&str> {
        // The decoder writes U+FFFD for bad bytes, and only Unicode can really hold that.
        let legacy = self.encoding.filter(|it| it.output_encoding() != UTF_8).map(Encoding::name);
        let cause = match (str::from_utf8(&self.line), legacy) {
            (Err(it), _) => format!("the byte {:#04x} is not UTF-8", self.line[it.valid_up_to()]),
            (Ok(line), _) if self.number == 1 && line.contains('\0') => "NUL is not text".into(),
            (Ok(line), Some(name)) if line.contains('\u{fffd}') => {
                format!("the text is not {name}")
            }
            (Ok(line), _) => return Ok(line),
        };
        refuse!(
            self.number,
            "{cause}; name the file's encoding, as in --encoding windows-1252 or --encoding \
             utf-16le; a compressed file or a workbook must first be turned into CSV"
        )
    }
}

fn unreadable(error: io::Error) -> Error {
    Error(format!("cannot read the file: {error}"))
}
