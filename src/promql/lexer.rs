//! Splits PromQL into tokens. Keywords are ordinary names here, since a metric may be called `sum` or `offset`.

use std::sync::LazyLock;

use logos::Logos;
use regex::Regex;

use super::variables::{REFERENCE, Reference, TextPart, VariableContent, Variables};
use crate::diagnostic::{FileId, Result, Span, invalid};
use crate::time::{DAY, HOUR, MILLISECOND, MINUTE, SECOND, WEEK};

/// The classes of PromQL's tokens.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\u{a0}\u{feff}]+")]
#[logos(skip(r"#[^\n]*", allow_greedy = true))]
#[rustfmt::skip]
pub(crate) enum Lexeme {
    #[regex(r"[a-zA-Z_][a-zA-Z0-9_]*")] Name,
    #[regex(r"([0-9](_?[0-9])*(\.([0-9](_?[0-9])*)?)?|\.[0-9](_?[0-9])*)([eE][+-]?[0-9]+)?|0[xX](_?[0-9a-fA-F])+")] Number,
    #[regex(r"([0-9]+(ms|[smhdwy]))+")] Duration,
    #[regex(r#""([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'|`[^`]*`"#)] Str,
    #[regex(r"[-+*/%^=<>(){}\[\],@]|[=!<>]=|[=!]~")] Symbol,
    #[token(":")] Colon,
    /// A dashboard's variable by itself or with a unit, unless it is known to be a name.
    Variable,
    End,
}

/// One token of a query.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PromToken<'a> {
    pub kind: Lexeme,
    pub text: &'a str,
    pub span: Span,
}

/// The last token is [`Lexeme::End`].
pub(crate) fn lex<'a>(text: &'a str, file: FileId, variables: &Variables) -> Result<Vec<PromToken<'a>>> {
    let (mut lexer, mut tokens, mut in_brackets) = (Lexeme::lexer(text), Vec::new(), false);
    while let Some(kind) = lexer.next() {
        let start = lexer.span().start;
        if let Some(word) = word_with_variables(&text[start..], in_brackets, variables) {
            lexer.bump(word.len() - lexer.slice().len());
            let span = Span::new(file, lexer.span());
            let kind = classify(word, lexer.remainder(), variables).map_err(|error| error.at(span))?;
            tokens.push(PromToken { kind, text: word, span });
            continue;
        }
        let mut kind = kind.map_err(|()| stray(&text[start..]).at(Span::new(file, lexer.span())))?;
        // A colon is part of a name, except where it separates a subquery's range from its step.
        if matches!(kind, Lexeme::Name | Lexeme::Colon) && !in_brackets {
            lexer.bump(
                lexer.remainder().bytes().take_while(|it| it.is_ascii_alphanumeric() || b"_:".contains(it)).count(),
            );
            kind = Lexeme::Name;
        }
        in_brackets = lexer.slice() == "[" || in_brackets && lexer.slice() != "]";
        tokens.push(PromToken { kind, text: lexer.slice(), span: Span::new(file, lexer.span()) });
    }
    let end = tokens.last().map_or(0, |token| token.span.end as usize);
    tokens.push(PromToken { kind: Lexeme::End, text: "", span: Span::new(file, end..end) });
    Ok(tokens)
}

/// The word at the start of `rest`, if it has a variable in it.
fn word_with_variables<'a>(rest: &'a str, in_brackets: bool, variables: &Variables) -> Option<&'a str> {
    static WORDS: LazyLock<[Option<Regex>; 2]> = LazyLock::new(|| {
        ["[0-9A-Za-z_:]", "[0-9A-Za-z_]"].map(|letter| Regex::new(&format!("^{letter}*(?:{REFERENCE}{letter}*)+")).ok())
    });
    if matches!(variables, Variables::Off) {
        return None;
    }
    Some(WORDS[usize::from(in_brackets)].as_ref()?.find(rest)?.as_str())
}

/// Whether a word with variables is a name, or may be a number. `rest` follows it.
fn classify(word: &str, rest: &str, variables: &Variables) -> Result<Lexeme> {
    let parts = variables.split(word);
    if parts.iter().any(|part| matches!(part, TextPart::Literal(text) if text.contains(['$', '[']))) {
        return Err(invalid!("`{word}` is not a variable of the dashboard"));
    }
    let is_name = match variable_with_unit(word, variables) {
        Some((reference, _)) => variables.get(&reference).is_some_and(|it| it.holds == VariableContent::Names),
        None => true,
    };
    Ok(if is_name || rest.trim_start().starts_with(['{', '[', '(']) { Lexeme::Name } else { Lexeme::Variable })
}

/// The variable of a word such as `$x` or `${x}m`, and the seconds in its unit, or else 1.
pub(crate) fn variable_with_unit(word: &str, variables: &Variables) -> Option<(Reference, f64)> {
    match &variables.split(word)[..] {
        [TextPart::Variable(reference)] => Some((reference.clone(), 1.0)),
        [TextPart::Variable(reference), TextPart::Literal(unit)] if unit.starts_with(char::is_alphabetic) => {
            Some((reference.clone(), parse_duration(&format!("1{unit}"))? as f64 / SECOND as f64))
        }
        _ => None,
    }
}

fn stray(rest: &str) -> crate::diagnostic::Error {
    match rest.chars().next().unwrap_or_default() {
        '"' | '\'' | '`' => invalid!("this string is not closed"),
        '$' => invalid!("unexpected character `$`")
            .help_or_option("replace dashboard variables with their values", "use `translate --dashboard`"),
        other => invalid!("unexpected character `{other}`")
            .help("other names than letters, digits, `_` and `:` go in plain quotes, as in {\"a.b\", \"c.d\"=\"e\"}"),
    }
}

/// The nanoseconds in a duration such as `1m30s`, whose units must descend.
pub(crate) fn parse_duration(mut text: &str) -> Option<i64> {
    const UNITS: [(&str, i64); 7] =
        [("y", 365 * DAY), ("w", WEEK), ("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", MILLISECOND)];
    let (mut units, mut total) = (UNITS.iter(), 0i64);
    loop {
        let (count, rest) = text.split_at(text.find(|it: char| !it.is_ascii_digit())?);
        let (unit, rest) = rest.split_at(rest.find(|it: char| it.is_ascii_digit()).unwrap_or(rest.len()));
        total = total.checked_add(count.parse::<i64>().ok()?.checked_mul(units.find(|it| it.0 == unit)?.1)?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

/// The value of a number or, in seconds, of a duration.
pub(crate) fn number(token: PromToken) -> Result<f64> {
    let digits = token.text.replace('_', "").to_ascii_lowercase();
    let integer = |digits, radix| i64::from_str_radix(digits, radix).ok().map(|value| value as f64);
    let value = match digits.strip_prefix("0x") {
        _ if token.kind == Lexeme::Duration => {
            parse_duration(token.text).map(|nanos| (nanos / MILLISECOND) as f64 / 1e3)
        }
        Some(hex) => integer(hex, 16),
        None => integer(&digits, 8).filter(|_| digits.starts_with('0')).or(digits.parse().ok()),
    };
    value.filter(|value| value.is_finite()).ok_or_else(|| {
        match token.kind {
            Lexeme::Duration => invalid!("`{}` is not a valid duration", token.text)
                .help("write each unit once, largest first, up to 292 years in all"),
            _ => invalid!("the number `{}` is too large", token.text),
        }
        .at(token.span)
    })
}

/// The text of a string literal, given with its quotes. Escapes are Go's, and backticks allow none.
pub(crate) fn unquote(literal: &str) -> Result<String> {
    let (quote, mut rest) = (literal.as_bytes()[0], &literal[1..literal.len() - 1]);
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once('\\').filter(|_| quote != b'`') {
        bytes.extend(before.bytes());
        let wrong = || invalid!("unknown escape in this string").help("write a backslash as `\\\\`");
        rest = &after[escape(after, quote, &mut bytes).ok_or_else(wrong)?..];
    }
    bytes.extend(rest.bytes());
    String::from_utf8(bytes).map_err(|_| invalid!("this string is not valid UTF-8"))
}

/// Appends what the text after a backslash stands for, and returns its length.
fn escape(text: &str, quote: u8, out: &mut Vec<u8>) -> Option<usize> {
    let code =
        |digits, radix| u32::from_str_radix(text.get(digits).filter(|it: &&str| !it.starts_with('+'))?, radix).ok();
    let (byte, length) = match text.bytes().next()? {
        letter @ (b'u' | b'U') => {
            let length = if letter == b'u' { 5 } else { 9 };
            out.extend(char::from_u32(code(1..length, 16)?)?.to_string().bytes());
            return Some(length);
        }
        b'x' => (code(1..3, 16)? as u8, 3),
        b'0'..=b'7' => (u8::try_from(code(0..3, 8)?).ok()?, 3),
        same if same == quote || same == b'\\' => (same, 1),
        letter => (7 + b"abtnvfr".iter().position(|known| *known == letter)? as u8, 1),
    };
    out.push(byte);
    Some(length)
}
