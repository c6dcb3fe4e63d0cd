//! What `show` prints of a stored script.

use super::Options;
use crate::diagnostic::Result;

/// Prints each fact as a comment and then the script, so that the output can be saved, edited and stored again.
pub(super) fn print_script(options: &Options, facts: &[(&str, String)], script: &str) -> Result<()> {
    options.with_output(|out| {
        for (name, value) in facts {
            writeln!(out, "// {name}: {}", value.replace(char::is_control, " "))?;
        }
        Ok(writeln!(out, "\n{}", script.trim_end())?)
    })
}
