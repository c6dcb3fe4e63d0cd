//! A pipe's parameters, and how the text of a request becomes their values. No text is ever parsed as Flux here.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Result, bail, invalid};
use crate::flux::quote_string;
use crate::time::{self, Duration};
use crate::value::{Record, Value};

/// The part of a pipe's URL that may hold the token, and so is no parameter.
pub(crate) const TOKEN_PARAMETER: &str = "token";

/// A field of the record `params`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PipeParameter {
    pub name: String,
    /// A value has the first of these that its text spells.
    pub types: Vec<ParameterType>,
    /// Whether it is an array, with an item for each time that a request gives it.
    pub list: bool,
    /// The texts that stand in when a request gives none.
    pub default: Option<Vec<String>>,
    /// Whether a request must give it. If not, and it has no default, it is null.
    pub required: bool,
}

/// A type that text can be read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ParameterType {
    String,
    Int,
    Float,
    Bool,
    Time,
    Duration,
}

impl ParameterType {
    fn read(self, text: &str) -> Option<Value> {
        match self {
            ParameterType::String => Some(text.into()),
            ParameterType::Int => text.parse().ok().map(Value::Int),
            ParameterType::Float => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float),
            ParameterType::Bool => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
            // In a URL, the `+` of a zone's offset stands for a space.
            ParameterType::Time => time::parse(text).or_else(|| time::parse(&text.replace(' ', "+"))).map(Value::Time),
            ParameterType::Duration => Duration::parse(text).map(Value::Duration),
        }
    }

    /// Some value of the type, for the checker.
    pub(super) fn sample(self) -> Value {
        match self {
            ParameterType::String => "".into(),
            ParameterType::Int => Value::Int(0),
            ParameterType::Float => Value::Float(0.0),
            ParameterType::Bool => Value::Bool(false),
            ParameterType::Time => Value::Time(0),
            ParameterType::Duration => Value::Duration(Duration::ZERO),
        }
    }

    /// Its name in Flux, and how a request spells it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            ParameterType::String => ("string", "text"),
            ParameterType::Int => ("int", "an integer"),
            ParameterType::Float => ("float", "a number"),
            ParameterType::Bool => ("bool", "true or false"),
            ParameterType::Time => ("time", "a time such as 2024-05-01T12:00:00Z"),
            ParameterType::Duration => ("duration", "a duration such as 5m or -1h"),
        }
    }
}

impl PipeParameter {
    fn read(&self, text: &str) -> Result<Value> {
        self.types.iter().find_map(|ty| ty.read(text)).ok_or_else(|| {
            let expected: Vec<_> = self.types.iter().map(|ty| ty.words().1).collect();
            invalid!("invalid parameter \"{}\": {text:?} is not {}", self.name, expected.join(", or "))
        })
    }

    /// Its value when a request gives it these texts.
    fn value(&self, given: Vec<&str>) -> Result<Value> {
        let texts = match &self.default {
            _ if !given.is_empty() => given,
            Some(default) => default.iter().map(String::as_str).collect(),
            None if self.required => bail!("missing parameter \"{}\"", self.name),
            None => return Ok(Value::NULL),
        };
        match texts[..] {
            _ if self.list => Ok(texts.iter().map(|text| self.read(text)).collect::<Result<Vec<_>>>()?.into()),
            [text] => self.read(text),
            _ => bail!("the parameter \"{}\" is given {} times, but takes one value", self.name, texts.len()),
        }
    }
}

/// For example `limit: int = 100`, `hosts: [string]`, or `host?: string` for one that may be left out.
impl fmt::Display for PipeParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bracket = |text: String| if self.list { format!("[{text}]") } else { text };
        let types: Vec<_> = self.types.iter().map(|ty| ty.words().0).collect();
        let mark = if self.required || self.default.is_some() { "" } else { "?" };
        write!(f, "{}{mark}: {}", self.name, bracket(types.join(" or ")))?;
        let Some(default) = &self.default else { return Ok(()) };
        let spell =
            |text: &String| if self.types == [ParameterType::String] { quote_string(text) } else { text.clone() };
        write!(f, " = {}", bracket(default.iter().map(spell).collect::<Vec<_>>().join(", ")))
    }
}

/// The record `params` for the name-value pairs of a request.
pub(super) fn bind(parameters: &[PipeParameter], given: &[(String, String)]) -> Result<Record> {
    let names: Vec<&str> = parameters.iter().map(|parameter| &*parameter.name).collect();
    if let Some((unknown, _)) = given.iter().find(|(name, _)| name != TOKEN_PARAMETER && !names.contains(&&**name)) {
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(invalid!("unknown parameter {unknown:?}").help(format!("the pipe takes {known}")));
    }
    let field = |parameter: &PipeParameter| {
        let texts = given.iter().filter(|(name, _)| *name == parameter.name).map(|(_, text)| text.as_str());
        Ok((parameter.name.clone(), parameter.value(texts.collect())?))
    };
    parameters.iter().map(field).collect()
}
