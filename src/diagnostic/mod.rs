//! Spans and errors as data. [`Sources`] draws them.

mod render;

use std::fmt;

pub use render::Sources;

/// The result of anything in Millrace that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Identifies a text registered with [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileId(pub(crate) u32);

impl FileId {
    /// Text that the user did not write. Errors there are blamed on the call that led to it.
    pub(crate) const HIDDEN: FileId = FileId(0);
}

/// A range of bytes in one source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The text that the range lies in.
    pub file: FileId,
    /// The offset of the first byte.
    pub start: u32,
    /// The offset after the last byte.
    pub end: u32,
}

impl Span {
    pub(crate) fn new(file: FileId, range: std::ops::Range<usize>) -> Span {
        Span { file, start: range.start as u32, end: range.end as u32 }
    }

    /// The offsets, for slicing the text.
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    /// From the start of this span to the end of `last`.
    pub(crate) fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    /// Whether `inner` lies within this span.
    pub(crate) fn contains(self, inner: Span) -> bool {
        self.file == inner.file && self.start <= inner.start && inner.end <= self.end
    }

    /// Whether the span lies in text that the user wrote.
    pub(crate) fn is_visible(self) -> bool {
        self.file != FileId::HIDDEN
    }

    /// This span if it is visible, or else `fallback`.
    pub(crate) fn or(self, fallback: Span) -> Span {
        if self.is_visible() { self } else { fallback }
    }
}

/// What went wrong, for callers that pick a status code or decide whether to retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A mistake in a query or in data.
    Invalid,
    /// A bucket, file or other named thing does not exist.
    NotFound,
    /// The request contradicts what is stored, such as a name that is taken or a field's type.
    Conflict,
    /// The query's permissions, or a read-only bucket, do not allow it.
    Forbidden,
    /// Valid input that Millrace does not implement.
    Unsupported,
    /// A stated limit on size or depth was reached.
    Limit,
    /// The memory limit was reached. Unlike other limits, it may not be the next time.
    Memory,
    /// Memory is short because other work holds it.
    Overloaded,
    /// The query ran for longer than its timeout.
    Timeout,
    /// The query was stopped through its [`Cancel`](crate::context::Cancel).
    Cancelled,
    /// Reading or writing failed.
    Io,
    /// Whoever was reading the output has gone.
    Closed,
    /// A command line that makes no sense.
    Usage,
    /// A failure that has already been shown to the user.
    Reported,
    /// A fault in Millrace.
    Internal,
    /// A row function did something that has no form on columns. The evaluator catches this.
    Untraceable,
}

impl ErrorKind {
    /// Whether the same work on the same data may succeed another time.
    pub fn may_pass(self) -> bool {
        use ErrorKind::*;
        matches!(self, Memory | Overloaded | Timeout | Cancelled | Io | Closed)
    }
}

/// An error or a warning. It is boxed so that `Result` stays small.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

/// The fields of an [`Error`], which dereferences to them.
#[derive(Clone, Debug)]
pub struct Details {
    /// What went wrong.
    pub kind: ErrorKind,
    /// One sentence for the user.
    pub message: String,
    /// The place in the script, if there is one. [`Sources::position`] gives its line and column.
    pub span: Span,
    /// A few words under the underlined text.
    pub label: Option<String>,
    /// A hint at the cure.
    pub help: Option<String>,
    /// If the hint names options of the command line, what a client that cannot give any is told instead.
    pub(crate) client_help: Option<ClientHelp>,
    /// The field that a record lacks, if that is the mistake.
    pub(crate) missing_field: Option<String>,
    /// Whether, as a warning, it tells of something that is often meant.
    pub(crate) is_info: bool,
    /// Further errors found in the same pass.
    pub others: Vec<Error>,
}

/// What is left of a hint without the options that it names.
#[derive(Clone, Debug)]
pub(crate) enum ClientHelp {
    Nothing,
    Hint(String),
}

impl std::ops::Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl std::ops::DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl Error {
    /// An error with no place and no hint.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details {
            kind,
            message,
            span: Span::default(),
            label: None,
            help: None,
            client_help: None,
            missing_field: None,
            is_info: false,
            others: Vec::new(),
        }))
    }

    /// An [`ErrorKind::Invalid`] error.
    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    /// An [`ErrorKind::Limit`] error.
    pub(crate) fn limit(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Limit, message)
    }

    /// The error for a record that lacks the field `name`.
    pub(crate) fn no_field(name: &str) -> Error {
        let mut error = Error::invalid(format!("the record has no field `{name}`"));
        error.missing_field = Some(name.into());
        error
    }

    /// An [`ErrorKind::Internal`] error.
    pub(crate) fn internal(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Internal, format!("internal error: {message}"))
    }

    /// Places the error, unless it already has a place: the innermost one wins.
    pub(crate) fn at(mut self, span: Span) -> Error {
        self.span = self.span.or(span);
        self
    }

    /// Sets the words under the underlined text.
    pub(crate) fn label(mut self, label: impl Into<String>) -> Error {
        self.label = Some(label.into());
        self
    }

    /// Marks a warning as one that tells of something that is often meant.
    pub(crate) fn info(mut self) -> Error {
        self.is_info = true;
        self
    }

    /// Sets the hint.
    pub(crate) fn help(mut self, help: impl Into<String>) -> Error {
        self.help = Some(help.into());
        self.client_help = None;
        self
    }

    /// Sets a hint that names options of the command line.
    pub(crate) fn option_help(self, help: impl Into<String>) -> Error {
        let mut error = self.help(help);
        error.client_help = Some(ClientHelp::Nothing);
        error
    }

    /// Sets a hint of two cures, the second of which names options of the command line.
    pub(crate) fn help_or_option(self, help: &str, option: &str) -> Error {
        let mut error = self.help(format!("{help}, or {option}"));
        error.client_help = Some(ClientHelp::Hint(help.into()));
        error
    }

    /// The error as a client of the server is told it: without advice on options of the command line.
    pub(crate) fn for_client(mut self) -> Error {
        match self.client_help.take() {
            Some(ClientHelp::Nothing) => self.help = None,
            Some(ClientHelp::Hint(help)) => self.help = Some(help),
            None => {}
        }
        self.others = std::mem::take(&mut self.others).into_iter().map(Error::for_client).collect();
        self
    }

    /// Puts `context: ` in front of the message.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Error {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// Hints at the candidate nearest to a misspelt name, if one is near.
    pub(crate) fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Error {
        match nearest(name, candidates) {
            Some(near) => self.help(format!("did you mean `{}`?", near.as_ref())),
            None => self,
        }
    }

    /// Succeeds if there are no errors; otherwise the first carries the rest.
    pub(crate) fn gather(errors: Vec<Error>) -> Result<()> {
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else { return Ok(()) };
        for mut error in errors {
            let others = std::mem::take(&mut error.others);
            first.others.extend(std::iter::once(error).chain(others));
        }
        Err(first)
    }
}

/// The candidate within a few edits of `name`, ignoring case.
pub(crate) fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let wanted = name.to_lowercase();
    let tolerance = wanted.len().div_ceil(3).min(4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref() != name && candidate.as_ref().len().abs_diff(name.len()) <= tolerance)
        .filter(|candidate| candidate.as_ref().len() <= 256)
        .map(|candidate| (strsim::osa_distance(&wanted, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance && *distance < wanted.len())
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        let kind = match error.kind() {
            std::io::ErrorKind::BrokenPipe => ErrorKind::Closed,
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            _ => ErrorKind::Io,
        };
        error.downcast().unwrap_or_else(|error| Error::new(kind, error.to_string()))
    }
}

/// An [`ErrorKind::Invalid`] error from a format string.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::diagnostic::Error::invalid(format!($($message)*)) };
}

/// Returns an [`ErrorKind::Invalid`] error from a format string.
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::diagnostic::invalid!($($message)*)) };
}

pub(crate) use {bail, invalid};
