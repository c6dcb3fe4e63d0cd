//! Packs any number of texts into one string, so that a reply has fixed columns whatever the table has.
//!
//! A text is its length, a colon and its bytes. A null is a colon alone. Different rows never pack alike.

use crate::diagnostic::{Error, ErrorKind, Result};

/// An expression for one text, which is null unless `is_present` is absent or holds.
pub(super) fn pack_one(text: &str, is_present: Option<String>) -> String {
    let packed = format!("toString(length({text})), ':', {text}");
    match is_present {
        Some(is_present) => format!("if({is_present}, concat({packed}), ':')"),
        None => packed,
    }
}

/// An expression for all of the results of [`pack_one`].
pub(super) fn pack(parts: impl IntoIterator<Item = String>) -> String {
    let parts: String = parts.into_iter().map(|part| part + ", ").collect();
    if parts.is_empty() { "''".into() } else { format!("concat({parts}'')") }
}

/// Takes the next text off `packed`.
pub(super) fn unpack_next<'a>(packed: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    let malformed = || Error::new(ErrorKind::Io, "ClickHouse sent a row that cannot be read");
    let colon = packed.iter().position(|&byte| byte == b':').ok_or_else(malformed)?;
    let (digits, rest) = (&packed[..colon], &packed[colon + 1..]);
    if digits.is_empty() {
        *packed = rest;
        return Ok(None);
    }
    let length = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    let (text, rest) = length.and_then(|length| rest.split_at_checked(length)).ok_or_else(malformed)?;
    *packed = rest;
    Ok(Some(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_come_apart() {
        let packed = &mut &b"3:1:a:0:9:x"[..];
        assert_eq!([(); 3].map(|()| unpack_next(packed).unwrap()), [Some(&b"1:a"[..]), None, Some(b"")]);
        assert!(unpack_next(packed).is_err());
    }
}
