//! Values as Go prints them, by themselves and through `printf`.

use std::fmt;

use super::TemplateValue::{self, Bool, Float, Int, Map, Text};
use crate::diagnostic::{Result, bail};

/// The greatest width or precision in a format.
const MAX_WIDTH: usize = 1000;

impl fmt::Display for TemplateValue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Text(text) => out.write_str(text),
            Float(value) => out.write_str(&significant(*value, None)),
            Int(value) => write!(out, "{value}"),
            Bool(value) => write!(out, "{value}"),
            Map(entries) => {
                let entries: Vec<String> = entries.iter().map(|(name, value)| format!("{name}:{value}")).collect();
                write!(out, "map[{}]", entries.join(" "))
            }
        }
    }
}

fn not_finite(value: f64) -> Option<String> {
    let name = if value.is_nan() {
        "NaN"
    } else if value > 0.0 {
        "+Inf"
    } else {
        "-Inf"
    };
    (!value.is_finite()).then(|| name.into())
}

/// The digits of `value` in scientific notation, and its exponent. Without `decimals` they are the fewest that are exact.
fn scientific(value: f64, decimals: Option<usize>) -> (String, i32) {
    let text = decimals.map_or_else(|| format!("{value:e}"), |decimals| format!("{value:.decimals$e}"));
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    (digits.into(), exponent.parse().unwrap_or_default())
}

/// `%e`: so many decimals, or as many as it takes, and an exponent.
pub(crate) fn exponential(value: f64, decimals: Option<usize>) -> String {
    let (mantissa, exponent) = scientific(value, decimals);
    not_finite(value).unwrap_or(format!("{mantissa}e{exponent:+03}"))
}

/// `%g`: so many significant digits, or as many as it takes, with an exponent only for large and small numbers.
pub(super) fn significant(value: f64, digits: Option<usize>) -> String {
    if let Some(name) = not_finite(value) {
        return name;
    }
    let digits = digits.map(|digits| digits.max(1));
    let (mantissa, exponent) = scientific(value, digits.map(|digits| digits - 1));
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_string()
    };
    match digits {
        _ if exponent < -4 || exponent >= digits.unwrap_or(6) as i32 => {
            format!("{}e{exponent:+03}", trimmed(&mantissa))
        }
        Some(digits) => trimmed(&format!("{value:.*}", (digits as i32 - 1 - exponent) as usize)),
        None => value.to_string(),
    }
}

/// Go's `Sprintf`, with the verbs `v`, `s`, `q`, `d`, `t`, `f`, `e` and `g`.
pub(super) fn printf(mut format: &str, arguments: &[TemplateValue]) -> Result<String> {
    let (mut out, mut arguments) = (String::new(), arguments.iter());
    while let Some((before, rest)) = format.split_once('%') {
        out += before;
        let (options, rest) = rest.split_at(rest.find(|c| !"+- 0123456789.".contains(c)).unwrap_or(rest.len()));
        let Some(verb) = rest.chars().next() else { return Ok(out + "%!(NOVERB)") };
        out += &match (verb != '%').then(|| arguments.next()) {
            None => "%".into(),
            Some(None) => format!("%!{verb}(MISSING)"),
            Some(Some(value)) => converted(value, options, verb)?,
        };
        format = &rest[verb.len_utf8()..];
    }
    Ok(out + format)
}

/// `options` are the flags, width and precision between the `%` and its verb.
fn converted(value: &TemplateValue, options: &str, verb: char) -> Result<String> {
    let sizes = options.trim_start_matches(['+', '-', ' ', '0']);
    let flags = &options[..options.len() - sizes.len()];
    let size = |digits: &str| if digits.is_empty() { 0 } else { digits.parse().unwrap_or(usize::MAX) };
    let (width, precision) = sizes.split_once('.').map_or((size(sizes), None), |(a, b)| (size(a), Some(size(b))));
    if width.max(precision.unwrap_or(0)) > MAX_WIDTH {
        bail!("the format is too wide");
    }
    let text = match (value, verb) {
        (Float(value), 'f' | 'F' | 'e' | 'g' | 'v') if let Some(name) = not_finite(*value) => name,
        (Float(value), 'f' | 'F') => format!("{value:.*}", precision.unwrap_or(6)),
        (Float(value), 'e') => exponential(*value, precision.or(Some(6))),
        (Float(value), 'g' | 'v') => significant(*value, precision),
        (Text(text), 's' | 'v') => text.chars().take(precision.unwrap_or(usize::MAX)).collect(),
        (Text(text), 'q') => format!("{text:?}"),
        (Int(_), 'd' | 'v') | (Bool(_), 't' | 'v') | (Map(_), 's' | 'v') => value.to_string(),
        (Float(number), 's' | 'd' | 'q' | 't') => format!("%!{verb}(float64={})", significant(*number, precision)),
        (Text(text), 'd' | 'f' | 'e' | 'g' | 't') => {
            format!("%!{verb}(string={})", text.chars().take(precision.unwrap_or(usize::MAX)).collect::<String>())
        }
        _ => bail!("`%{verb}` is not supported for this value"),
    };
    let is_number = matches!(value, Float(_) | Int(_)) && !text.starts_with('%');
    let (sign, digits) = match text.strip_prefix(['-', '+']).filter(|_| is_number) {
        Some(digits) => (&text[..1], digits),
        None if is_number && flags.contains('+') && verb != 'v' => ("+", &*text),
        None if is_number && flags.contains(' ') => (" ", &*text),
        None => ("", &*text),
    };
    let room = width.saturating_sub(sign.len() + digits.chars().count());
    Ok(match (flags.contains('-'), flags.contains('0')) {
        (true, _) => format!("{sign}{digits}{}", " ".repeat(room)),
        (false, true) => format!("{sign}{}{digits}", "0".repeat(room)),
        (false, false) => format!("{}{sign}{digits}", " ".repeat(room)),
    })
}
