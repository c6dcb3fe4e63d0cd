//! Grafana's variables in the text of a query: `$name`, `${name}`, `${name:format}` and `[[name]]`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

/// A reference in any of its spellings, as a pattern.
pub(super) const REFERENCE: &str = r"(?-u:\$\w+|\$\{\w[\w.]*(?::[\w:-]*)?\}|\[\[\w+(?::\w+)?\]\])";

static REFERENCES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(REFERENCE).ok());

/// The variables that a query may use, besides Grafana's own.
#[derive(Clone, Debug, Default)]
pub(crate) enum Variables {
    /// The query is not for a dashboard, so `$` is just a character.
    #[default]
    Off,
    Declared(BTreeMap<String, Variable>),
}

/// What a dashboard says of one of its variables.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    /// Whether it offers several values or "All". Grafana then escapes its values for use in a pattern.
    pub is_multiple: bool,
    pub holds: VariableContent,
}

/// What a variable's values are known to be. That decides what it means where a number and a metric would both do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum VariableContent {
    Names,
    Numbers,
    Unknown,
}

/// One use of a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub name: String,
    /// What follows the colon, or nothing.
    pub format: String,
}

/// A stretch of text that may have variables in it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum TextPart<'a> {
    Literal(&'a str),
    Variable(Reference),
}

/// The variables of Grafana's that follow from a panel's times.
#[derive(Clone, Copy)]
pub(crate) enum TimeVariable {
    Interval,
    RateInterval,
    Range,
    From,
    To,
}

/// Each name, its meaning, and how many of its units make a second.
const TIME_VARIABLES: [(&str, TimeVariable, f64); 9] = [
    ("__interval", TimeVariable::Interval, 1.0),
    ("__interval_ms", TimeVariable::Interval, 1e3),
    ("__rate_interval", TimeVariable::RateInterval, 1.0),
    ("__rate_interval_ms", TimeVariable::RateInterval, 1e3),
    ("__range", TimeVariable::Range, 1.0),
    ("__range_s", TimeVariable::Range, 1.0),
    ("__range_ms", TimeVariable::Range, 1e3),
    ("__from", TimeVariable::From, 1e3),
    ("__to", TimeVariable::To, 1e3),
];

/// The variables of Grafana's that hold text, such as `${__user.login}`.
const TEXT_VARIABLES: [&str; 4] = ["__dashboard", "__org", "__timezone", "__user"];

impl Reference {
    /// Reads what [`REFERENCE`] has matched.
    pub(super) fn parse(text: &str) -> Reference {
        let inner = text.trim_matches(['$', '{', '}', '[', ']']);
        let (name, format) = inner.split_once(':').unwrap_or((inner, ""));
        Reference { name: name.into(), format: format.into() }
    }

    /// Its meaning and its units in a second, if it follows from the panel's times.
    pub(crate) fn time_variable(&self) -> Option<(TimeVariable, f64)> {
        let (_, meaning, units) = TIME_VARIABLES.into_iter().find(|(name, ..)| *name == self.name)?;
        Some((meaning, if self.format == "date:seconds" { 1.0 } else { units }))
    }

    /// Whether Grafana spells it with a unit, as it does `$__interval` but not `$__interval_ms`.
    pub(crate) fn is_duration(&self) -> bool {
        matches!(&*self.name, "__interval" | "__rate_interval" | "__range")
    }

    /// The reference for a Flux regex literal. Grafana escapes every character that could end or change the literal,
    /// which it does in no format for strings.
    pub(crate) fn in_regex(&self) -> String {
        format!("${{{}:regex}}", self.name)
    }
}

impl Variables {
    /// Those of a query whose dashboard is not known: all that it seems to use, each as if it had several values.
    pub(crate) fn used_in(query: &str) -> Variables {
        let names = REFERENCES.iter().flat_map(|all| all.find_iter(query)).map(|it| Reference::parse(it.as_str()).name);
        // `label_replace` refers to the groups of its pattern in the same way.
        let is_group =
            |name: &str| name.starts_with(|c: char| c.is_ascii_digit()) || query.contains(&format!("<{name}>"));
        let variable = Variable { is_multiple: true, holds: VariableContent::Unknown };
        Variables::Declared(names.filter(|name| !is_group(name)).map(|name| (name, variable)).collect())
    }

    /// What is known of the variable that `reference` names, if there is one.
    pub(crate) fn get(&self, reference: &Reference) -> Option<Variable> {
        let name = reference.name.split('.').next().unwrap_or_default();
        let is_global = reference.time_variable().is_some() || TEXT_VARIABLES.contains(&name);
        match self {
            Variables::Off => None,
            _ if is_global => Some(Variable { is_multiple: false, holds: VariableContent::Unknown }),
            Variables::Declared(all) => all.get(name).copied(),
        }
    }

    /// The parts of `text`. As in Grafana, a reference to no variable is literal.
    pub(crate) fn split<'a>(&self, text: &'a str) -> Vec<TextPart<'a>> {
        let (mut parts, mut done) = (Vec::new(), 0);
        let references = if matches!(self, Variables::Off) { None } else { REFERENCES.as_ref() };
        for found in references.into_iter().flat_map(|pattern| pattern.find_iter(text)) {
            let reference = Reference::parse(found.as_str());
            if self.get(&reference).is_some() {
                parts.extend([TextPart::Literal(&text[done..found.start()]), TextPart::Variable(reference)]);
                done = found.end();
            }
        }
        parts.push(TextPart::Literal(&text[done..]));
        parts.retain(|part| *part != TextPart::Literal(""));
        parts
    }

    /// Whether `text` uses a variable.
    pub(crate) fn occur_in(&self, text: &str) -> bool {
        self.split(text).iter().any(|part| matches!(part, TextPart::Variable(_)))
    }

    /// `text` with each variable as `<name>`, so that Grafana puts no value into the comment that shows it.
    pub(crate) fn defused(&self, text: &str) -> String {
        let spelt = |part| match part {
            TextPart::Literal(text) => String::from(text),
            TextPart::Variable(reference) => format!("<{}>", reference.name),
        };
        self.split(text).into_iter().map(spelt).collect()
    }
}
