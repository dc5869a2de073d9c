//! Turns bytes into UTF-8 text, a chunk at a time.
//!
//! The text has no byte-order mark, and its last line always has a line end. A bad byte is an
//! error, never replaced, and is reported only after the text before it has been taken, so that the
//! caller knows its line.

use std::io;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::error::{Error, Result};
use super::source::Source;

const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Text {
    source: Source,
    decoder: Decoder,
    encoding_given: bool,
    bytes: Box<[u8]>,
    bytes_read: u64,
    text: String,
    taken: usize,
    mid_line: bool,
    state: State,
}

enum State {
    Open,
    /// Holds the bad byte, unless its sequence began in the chunk before.
    Malformed(Option<u8>),
    Ended,
}

impl Text {
    pub fn new(source: Source, encoding: Option<&'static Encoding>) -> Self {
        Self {
            source,
            decoder: encoding.unwrap_or(UTF_8).new_decoder(),
            encoding_given: encoding.is_some(),
            bytes: vec![0; CHUNK_BYTES].into(),
            bytes_read: 0,
            text: String::new(),
            taken: 0,
            mid_line: false,
            state: State::Open,
        }
    }

    /// The whole lines of the text that is waiting, to be read without taking them from here.
    pub fn sample(&self) -> Self {
        let waiting = self.waiting();
        let lines = &waiting[..waiting.rfind(['\r', '\n']).map_or(0, |end| end + 1)];
        Self {
            text: lines.to_owned(),
            state: State::Ended,
            ..Self::new(Source::stream(io::empty()), None)
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// The text that is decoded and not yet taken.
    #[inline]
    pub fn waiting(&self) -> &str {
        &self.text[self.taken..]
    }

    /// The next text, which is empty only at the end.
    #[inline]
    pub fn peek(&mut self) -> Result<&str> {
        if self.taken == self.text.len() {
            self.text.clear();
            self.taken = 0;
            while self.text.is_empty() && self.decode_more()? {}
        }
        Ok(self.waiting())
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) {
        self.taken += bytes;
    }

    /// Adds to the waiting text. Returns false if the file had already ended.
    pub fn decode_more(&mut self) -> Result<bool> {
        match self.state {
            State::Open => {}
            State::Ended => return Ok(false),
            State::Malformed(byte) => {
                let what =
                    byte.map_or("a character".into(), |byte| format!("the byte {byte:#04x}"));
                return Err(Error::new(format!(
                    "{what} is not valid {}; name the file's encoding, as in --encoding \
                     windows-1252",
                    self.decoder.encoding().name()
                )));
            }
        }
        let length = self.source.read(&mut self.bytes)?;
        let (bytes, at_end) = (&self.bytes[..length], length == 0);
        if self.bytes_read == 0 && !self.encoding_given {
            check_signature(bytes)?;
        }
        self.bytes_read += length as u64;

        let room = self.decoder.max_utf8_buffer_length_without_replacement(length);
        self.text.reserve(room.expect("a chunk is far too small to overflow"));
        let (result, read) =
            self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, at_end);
        if !self.text.is_empty() {
            self.mid_line = !self.text.ends_with(['\r', '\n']);
        }
        if let DecoderResult::Malformed(bad, after) = result {
            self.state = State::Malformed(
                read.checked_sub(usize::from(bad + after)).map(|start| bytes[start]),
            );
        } else if at_end {
            self.text.extend(self.mid_line.then_some('\n'));
            self.state = State::Ended;
        }
        Ok(true)
    }
}

/// Names the files that are often mistaken for CSV, whose first error would otherwise mislead.
fn check_signature(start: &[u8]) -> Result<()> {
    Err(Error::new(match start {
        [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "the file is compressed; decompress it into a pipe, and give - as the file"
        }
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "the file is a workbook or an archive; save it as CSV"
        }
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "the file is UTF-32; save it as UTF-8",
        [1..0x80, 0, 1..0x80, 0, ..] => "the file looks like UTF-16; give --encoding utf-16le",
        [0, 1..0x80, 0, 1..0x80, ..] => "the file looks like UTF-16; give --encoding utf-16be",
        _ => return Ok(()),
    }))
}
