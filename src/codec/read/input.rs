//! One file, object or pipe: its format, and its bytes without compression.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::Mutex;
use parquet::file::reader::Length;
use regex::bytes::Regex;

use super::Options;
use super::columnar::{ParquetFile, Positioned};
use super::remote::{RemoteFile, RemoteObject};
use crate::context::Context;
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::Name;

/// How much of a text is searched for signs of its format.
const HEAD_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    AnnotatedCsv,
    Json,
    LineProtocol,
    Prometheus,
    Parquet,
    Arrow,
    Workbook,
}

impl Format {
    /// The format that a file's extension stands for.
    pub(crate) fn of_name(name: &str) -> Option<Format> {
        let name = name.to_lowercase();
        let name = [".gz", ".gzip", ".zst", ".zstd"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(&name);
        Some(match name.rsplit_once('.')?.1 {
            "csv" | "tsv" | "tab" => Format::Csv,
            "json" | "ndjson" | "jsonl" => Format::Json,
            "lp" | "line" => Format::LineProtocol,
            "prom" | "om" | "openmetrics" | "metrics" => Format::Prometheus,
            "parquet" | "pq" => Format::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Format::Arrow,
            "xlsx" | "xlsm" | "xlsb" | "xls" => Format::Workbook,
            _ => return None,
        })
    }

    fn of_text(head: &[u8]) -> Format {
        use Format::{AnnotatedCsv, Json, LineProtocol, Prometheus};
        /// What `…` stands for below: the comments before the first line of data.
        const COMMENTS: &str = r"\A(?:\s*#[^\r\n]*[\r\n])*\s*";
        const SIGNS: [(&str, Format); 7] = [
            (r#"(?mR)^\s*"?#(?:datatype|group|default|constant|concat|timezone)"?[ ,;\t]"#, AnnotatedCsv),
            (r"\A\s*(?:sep=.\s+)?.*\|(?:measurement|dateTime)\b", AnnotatedCsv),
            (r#"…\{[\w:]+=""#, Prometheus),
            (r"\A[\s\x1e]*(?:\{|\[\s*[{\[\]])", Json),
            (r"(?mR)^# (?:INFLUXDB EXPORT|DDL|DML)", LineProtocol),
            (r#"(?mR)^# (?:HELP|TYPE) |…[\w:]+\{\w+=""#, Prometheus),
            (
                r#"…(?:[^\s,\\]|\\.)+(?:,(?:[^\s,=\\]|\\.)+=(?:[^\s,\\]|\\.)+)* (?:[^\s,=\\]|\\.)+=[-.\d"tTfF]"#,
                LineProtocol,
            ),
        ];
        static PATTERNS: [OnceLock<Option<Regex>>; SIGNS.len()] = [const { OnceLock::new() }; SIGNS.len()];
        let shows = |&at: &usize| {
            let compile = || Regex::new(&format!("(?-u){}", SIGNS[at].0.replace('…', COMMENTS))).ok();
            PATTERNS[at].get_or_init(compile).as_ref().is_some_and(|pattern| pattern.is_match(head))
        };
        (0..SIGNS.len()).find(shows).map_or(Format::Csv, |at| SIGNS[at].1)
    }
}

/// Two inputs are equal if they are the same file, unchanged.
#[derive(Clone, PartialEq)]
pub(crate) struct Input {
    pub name: String,
    pub format: Format,
    pub size: u64,
    /// The sheet of a workbook that this text spells out.
    pub(super) sheet: Option<String>,
    /// Tags that all its rows have, from the names of its folders.
    pub(crate) tags: Vec<(Name, Name)>,
    pub(super) modified: Option<SystemTime>,
    place: Location,
    compression: Option<Compression>,
}

#[derive(Clone, PartialEq)]
enum Location {
    Disk(PathBuf),
    /// An object, a request's body, or the copy of a pipe.
    Held(Positioned),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

pub(crate) type ByteReader = Box<dyn Read + Send>;

/// A pipe can be read only once, but a bucket is scanned many times.
static PIPES: LazyLock<Mutex<BTreeMap<PathBuf, Positioned>>> = LazyLock::new(Mutex::default);

impl Input {
    pub(crate) fn of_bytes(name: &str, bytes: Bytes, format: Format) -> Input {
        Input::held(name, Positioned::Memory(bytes), format)
    }

    /// A copy of what can be read only once.
    pub(crate) fn copy_of(name: &str, reader: impl Read, format: Format, context: &Context) -> Result<Input> {
        Ok(Input::held(name, Positioned::copy_of(reader, context)?, format))
    }

    fn held(name: &str, bytes: Positioned, format: Format) -> Input {
        let (size, place) = (bytes.len(), Location::Held(bytes));
        Input {
            name: name.into(),
            format,
            size,
            sheet: None,
            tags: Vec::new(),
            modified: None,
            place,
            compression: None,
        }
    }

    /// A file, or standard input for `-`.
    pub(crate) fn open(path: &Path, options: &Options, context: &Context) -> Result<Input> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let blame = |error: Error| error.context(&name);
        let metadata = (!is_stdin).then(|| path.metadata()).transpose().map_err(|error| blame(error.into()))?;
        let mut input = match metadata.filter(|it| it.is_file()) {
            Some(metadata) => Input {
                size: metadata.len(),
                modified: metadata.modified().ok(),
                place: Location::Disk(path.into()),
                ..Input::of_bytes(&name, Bytes::new(), Format::Csv)
            },
            None => Input::held(&name, drain(path, is_stdin, context).map_err(blame)?, Format::Csv),
        };
        input.identify(options).map_err(blame)?;
        Ok(input)
    }

    /// An object in object storage, which can be read for as long as the query of `context` lasts.
    pub(crate) fn open_object(object: &Arc<RemoteObject>, options: &Options, context: &Context) -> Result<Input> {
        let bytes = Positioned::Remote(RemoteFile::new(object.clone(), context));
        let mut input = Input::held(&object.url, bytes.clone(), Format::Parquet);
        input.modified = Some(object.version.modified);
        if let Some(&(format, compression)) = object.format.get() {
            return Ok(Input { format, compression, ..input });
        }
        // A footer proves what the name says, which spares a request for the first bytes.
        if !object.is_named_parquet() || ParquetFile::open(bytes).is_err() {
            input.check_reads().and_then(|()| input.identify(options)).map_err(|error| input.blame(error))?;
        }
        object.format.get_or_init(|| (input.format, input.compression));
        Ok(input)
    }

    /// The same file, whose rows all have these tags.
    pub(crate) fn with_tags(self, tags: Vec<(Name, Name)>) -> Input {
        Input { tags, ..self }
    }

    fn identify(&mut self, options: &Options) -> Result<()> {
        self.compression = match head(self.stored()?, 4)?[..] {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Compression::Zstd),
            _ => None,
        };
        self.format = match &head(self.unpacked(self.stored()?)?, 8)?[..] {
            [b'P', b'A', b'R', b'1', 0..0x20, ..] => Format::Parquet,
            b"ARROW1\0\0" | [0xff, 0xff, 0xff, 0xff, ..] => Format::Arrow,
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => Format::Workbook,
            _ => {
                let head = head(decoded(self.unpacked(self.stored()?)?, options), HEAD_BYTES as u64)?;
                match Format::of_name(&self.name) {
                    Some(binary @ (Format::Parquet | Format::Arrow)) => binary,
                    _ if head.contains(&0) => return Err(not_text("it holds zero bytes")),
                    // Searching costs more than the rest of a small query, and these bytes are in every sign.
                    Some(Format::Csv) if memchr::memchr2(b'#', b'|', &head).is_none() => Format::Csv,
                    Some(Format::Csv) if Format::of_text(&head) != Format::AnnotatedCsv => Format::Csv,
                    Some(Format::Csv) => Format::AnnotatedCsv,
                    Some(Format::Json) | None if holds_json_series(&head) => Format::Prometheus,
                    Some(Format::Workbook) if head.trim_ascii_start().starts_with(b"<") => {
                        return Err(invalid!("this is HTML or XML, not a workbook").help("save it as .xlsx or CSV"));
                    }
                    // Some programs give delimited text a workbook's extension, so that Excel opens it.
                    Some(Format::Workbook) | None => Format::of_text(&head),
                    Some(format) => format,
                }
            }
        };
        Ok(())
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.compression.is_some()
    }

    /// Whether it is Parquet that can be read where it lies, on a disk or in object storage.
    pub(crate) fn is_parquet_in_place(&self) -> bool {
        let is_stored = matches!(self.place, Location::Disk(_)) || self.is_remote();
        self.format == Format::Parquet && !self.is_compressed() && is_stored
    }

    /// Whether it lies in object storage.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.place, Location::Held(Positioned::Remote(_)))
    }

    fn check_reads(&self) -> Result<()> {
        if let Location::Held(bytes) = &self.place { bytes.check_reads() } else { Ok(()) }
    }

    fn stored(&self) -> io::Result<ByteReader> {
        Ok(match &self.place {
            Location::Disk(path) => Box::new(File::open(path)?),
            Location::Held(bytes) => Box::new(bytes.cursor(0)),
        })
    }

    fn unpacked(&self, stored: ByteReader) -> io::Result<ByteReader> {
        Ok(match self.compression {
            None => stored,
            Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::new(stored)?),
        })
    }

    /// The text as UTF-8, which has yet to be checked. With `progress`, reading it moves the progress bar.
    pub(super) fn text(&self, options: &Options, progress: Option<&Context>) -> Result<ByteReader> {
        let stored = self.stored().map_err(|error| self.blame(error))?;
        let stored = match progress {
            Some(context) => Box::new(Metered(stored, context.clone())),
            None => stored,
        };
        Ok(decoded(self.unpacked(stored).map_err(|error| self.blame(error))?, options))
    }

    /// The bytes without compression, to be read in any order.
    pub(crate) fn positioned(&self, context: &Context) -> Result<Positioned> {
        let open = || match (&self.place, self.compression) {
            (_, Some(_)) => Positioned::copy_of(self.unpacked(self.stored()?)?, context),
            (Location::Held(bytes), None) => Ok(bytes.clone()),
            (Location::Disk(path), None) => Ok(Positioned::open(path)?),
        };
        open().map_err(|error| self.blame(error))
    }

    /// A copy of all the bytes, without compression.
    pub(super) fn bytes(&self, context: &Context) -> Result<Bytes> {
        let read = || match (&self.place, self.compression) {
            (Location::Held(Positioned::Memory(bytes)), None) => Ok(bytes.clone()),
            _ => read_all(self.unpacked(self.stored()?)?, self.size as usize, context),
        };
        read().map_err(|error| self.blame(error))
    }

    /// Hands over all the text at once.
    pub(crate) fn with_text<T>(
        &self,
        options: &Options,
        context: &Context,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let bytes = self.bytes(context)?;
        match options.encoding.unwrap_or(encoding_rs::UTF_8).decode(&bytes) {
            (text, _, false) => read(&text),
            (text, encoding, true) => {
                let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
                Err(not_text(&format!("it is not {}", encoding.name())).context(format!("{}, line {line}", self.name)))
            }
        }
    }

    pub(super) fn blame(&self, error: impl Into<Error>) -> Error {
        self.check_reads().err().unwrap_or_else(|| error.into()).context(&self.name)
    }
}

/// Whether a text is JSON that holds series as Prometheus writes them.
pub(crate) fn holds_json_series(text: &[u8]) -> bool {
    const SIGNS: [&str; 4] = [
        r#""data":\{"resultType":"(?:matrix|vector|scalar)""#,
        r#""data":\{"result":\[\{(?:"metric":\{|"values?":\[+[\d.]+,")"#,
        r#"\A\[?\{"metric":\{[^\n]*\},"values?":\["#,
        r#"\A\{"status":"error","errorType":""#,
    ];
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&SIGNS.join("|")).ok());
    let head = &text[..text.len().min(HEAD_BYTES)];
    let mentions = |word: &[u8]| memchr::memmem::find(head, word).is_some();
    // Searching costs more than the rest of a small query.
    let is_wrapped = || mentions(b"\"data\"") && mentions(b"\"result");
    if !mentions(b"\"metric\"") && !mentions(b"\"errorType\"") && !is_wrapped() {
        return false;
    }
    let tight: Vec<u8> = head.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    matches!(tight.first(), Some(b'{' | b'[')) && PATTERN.as_ref().is_some_and(|pattern| pattern.is_match(&tight))
}

pub(crate) fn not_text(cause: &str) -> Error {
    invalid!("cannot read the text: {cause}")
        .option_help("name its encoding with --encoding, such as windows-1252 or utf-16le, or save it as UTF-8")
}

fn decoded(bytes: ByteReader, options: &Options) -> ByteReader {
    let mut builder = DecodeReaderBytesBuilder::new();
    // Passing UTF-8 through would leave the named encoding in force after a byte-order mark.
    builder.utf8_passthru(options.encoding.is_none());
    Box::new(builder.encoding(options.encoding).bom_override(true).strip_bom(true).build(bytes))
}

fn head(reader: ByteReader, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len as usize);
    reader.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn drain(path: &Path, is_stdin: bool, context: &Context) -> Result<Positioned> {
    let mut pipes = PIPES.lock();
    if !pipes.contains_key(path) {
        let pipe: ByteReader = if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        pipes.insert(path.into(), Positioned::copy_of(pipe, context)?);
    }
    Ok(pipes[path].clone())
}

fn read_all(reader: ByteReader, expected: usize, context: &Context) -> Result<Bytes> {
    context.reserve(expected)?;
    let (mut reader, mut bytes) = (BufReader::with_capacity(1 << 18, reader), Vec::with_capacity(expected));
    loop {
        let more = reader.fill_buf()?;
        let len = more.len();
        if len == 0 {
            return Ok(bytes.into());
        }
        context.reserve(if bytes.len() + len > bytes.capacity() { bytes.capacity() } else { 0 })?;
        bytes.extend_from_slice(more);
        reader.consume(len);
    }
}

struct Metered(ByteReader, Context);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&len| self.1.progress().advance(len as u64))
    }
}
