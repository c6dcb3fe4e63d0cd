//! The zone that a file states for its times: in the name of a column, in its cells, or above the rows.

use super::{names, stamp};
use crate::diagnostic::{Result, invalid};
use crate::time::{DAY, SECOND, Zone};

/// The abbreviations that stand for one offset.
const OFFSETS: [(&str, &str); 15] = [
    ("WET", "+0000"),
    ("WEST CET MEZ", "+0100"),
    ("CEST MESZ EET SAST", "+0200"),
    ("EEST MSK", "+0300"),
    ("HKT SGT AWST", "+0800"),
    ("JST KST", "+0900"),
    ("AEST", "+1000"),
    ("AEDT", "+1100"),
    ("NZST", "+1200"),
    ("NZDT", "+1300"),
    ("EDT", "-0400"),
    ("EST CDT", "-0500"),
    ("MDT", "-0600"),
    ("MST PDT", "-0700"),
    ("PST AKDT", "-0800"),
];
const SHARED: [&str; 4] = ["CST", "IST", "BST", "AST"];
/// Names for clocks that change with the season.
const SEASONAL: [(&str, &str); 7] = [
    ("WET/WEST", "Europe/Lisbon"),
    ("CET/CEST MEZ/MESZ", "Europe/Berlin"),
    ("EET/EEST", "Europe/Athens"),
    ("ET EST/EDT", "America/New_York"),
    ("CT CST/CDT", "America/Chicago"),
    ("MT MST/MDT", "America/Denver"),
    ("PT PST/PDT", "America/Los_Angeles"),
];

fn look_up(table: &[(&str, &'static str)], word: &str) -> Option<&'static str> {
    table.iter().find(|(names, _)| names.split(' ').any(|name| name == word)).map(|entry| entry.1)
}

/// The offset, such as `+0200`, of an abbreviation that has only one.
pub(crate) fn abbreviated(word: &str) -> Option<&'static str> {
    look_up(&OFFSETS, word)
}

/// The seconds by which `PDT`, `UTC` or `+02:00` is ahead of UTC.
pub(crate) fn offset(text: &str) -> Option<i64> {
    stamp::offset(abbreviated(text).unwrap_or(text))
}

/// Whether several zones have this abbreviation.
pub(crate) fn is_shared(word: &str) -> bool {
    SHARED.contains(&word)
}

/// A zone such as `Europe/Paris`.
pub(crate) fn of_place(text: &str) -> Option<Zone> {
    text.parse::<chrono_tz::Tz>().ok().filter(|_| text.contains('/')).and_then(|_| Zone::new(text, 0).ok())
}

fn fixed(seconds: i64) -> Option<Zone> {
    Zone::new("UTC", seconds.checked_mul(SECOND)?).ok()
}

/// The zone in a name such as `Time (GMT+02:00)`, `time_utc` or `Time [Europe/Paris]`. People write `CET` all year, so
/// an abbreviation yields to a `given` zone that has its offset in winter or in summer.
pub(crate) fn in_name(name: &str, given: Zone) -> Result<Option<Zone>> {
    let words = || name.split([' ', ',', '(', ')', '[', ']']);
    let suffix = name.rsplit_once('_').map(|(_, suffix)| suffix.to_uppercase());
    let of_word = |word: &str| match word.get(..3).map(str::to_uppercase).as_deref() {
        Some("UTC" | "GMT") => fixed(stamp::offset(word)?),
        _ if abbreviated(word).is_some() => {
            let (seconds, january_2024) = (offset(word)?, 19_737 * DAY);
            let is_given = [0, 182 * DAY].iter().any(|it| given.offset_at(january_2024 + it) == seconds * SECOND);
            if is_given { Some(given) } else { fixed(seconds) }
        }
        _ => of_place(look_up(&SEASONAL, word).unwrap_or(word)),
    };
    let is_utc = || names::is_utc(name).then_some(Zone::UTC);
    let found = words().chain(suffix.as_deref().filter(|it| it.len() > 2)).find_map(of_word).or_else(is_utc);
    match words().find(|word| is_shared(word)) {
        Some(word) if found.is_none() && given == Zone::UTC => {
            Err(invalid!("column \"{name}\": several zones are called {word}")
                .option_help("name this one with --timezone"))
        }
        _ => Ok(found),
    }
}

/// The zone among the names and values that stand beside a table. An offset goes before the name of a place.
pub(crate) fn in_settings(settings: &[(&str, &str)]) -> Option<Zone> {
    let own = || settings.iter().filter(|it| names::is_zone(it.0)).map(|it| (it.0, it.1.trim().trim_matches('"')));
    let of_offset = |(name, value): (&str, &str)| match names::time_unit(name) {
        Some(unit) => {
            fixed(value.parse::<i64>().ok()?.checked_mul(unit).filter(|it| (-DAY..DAY).contains(it))? / SECOND)
        }
        None => fixed(stamp::offset(value)?),
    };
    own().find_map(of_offset).or_else(|| own().find_map(|(_, value)| of_place(value)))
}
