//! Parses a template. A part with a mistake, or with a form that is not supported, becomes plain text.

use logos::Logos;

use super::functions::FUNCTIONS;
use super::{Action, Block, Node, PREDEFINED, Template, TemplateValue, Term};
use crate::diagnostic::{Error, Result, bail, invalid};
use crate::promql::unquote;

/// How deep blocks and brackets may nest, and how many calls a pipeline may have.
const MAX_DEPTH: usize = 100;

/// The classes of the tokens between `{{` and `}}`.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n]+")]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
#[rustfmt::skip]
enum TemplateToken {
    #[regex(r"[a-zA-Z_][a-zA-Z0-9_]*")] Word,
    #[regex(r"\$[a-zA-Z0-9_]*(\.[a-zA-Z_][a-zA-Z0-9_]*)*|(\.[a-zA-Z_][a-zA-Z0-9_]*)+|\.")] Path,
    #[regex(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")] Number,
    #[regex(r#""([^"\\\n]|\\.)*"|`[^`]*`"#)] Str,
    #[regex(r"[|(),=]|:=")] Symbol,
    #[regex(r"-?\}\}")] Close,
}

/// A token's class and text. Text that is no token has no class.
type Token<'a> = (Option<TemplateToken>, &'a str);

/// One `{{ ... }}`.
struct Tag<'a> {
    tokens: Vec<Token<'a>>,
    /// Whether it removes the white space before it, and that after it.
    trims: [bool; 2],
    length: usize,
}

struct TemplateParser<'a> {
    text: &'a str,
    /// How far it has been read.
    at: usize,
    /// Whether the last tag removes the white space after it.
    trims_next: bool,
    variables: Vec<&'a str>,
    problems: Vec<Error>,
}

pub(super) fn parse(text: &str) -> Template {
    let variables = PREDEFINED.iter().map(|(name, _)| *name).chain(["$", "."]).collect();
    let mut parser = TemplateParser { text, at: 0, trims_next: false, variables, problems: Vec::new() };
    let whole = |source: &str| vec![Node { source: source.into(), action: None }];
    match parser.nodes(0) {
        Ok((nodes, None)) => Template { nodes, problems: parser.problems },
        Ok(_) => Template { nodes: whole(text), problems: vec![invalid!("an `end` or `else` has no block")] },
        Err(error) => Template { nodes: whole(text), problems: vec![error] },
    }
}

/// The tag at the start of `text`.
fn tag(text: &str) -> Result<Tag<'_>> {
    let trims_before = text[2..].strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_whitespace));
    let start = 2 + usize::from(trims_before);
    let (mut lexer, mut tokens) = (TemplateToken::lexer(&text[start..]), Vec::new());
    while let Some(kind) = lexer.next() {
        if kind == Ok(TemplateToken::Close) {
            let trims = [trims_before, lexer.slice().starts_with('-')];
            return Ok(Tag { tokens, trims, length: start + lexer.span().end });
        }
        tokens.push((kind.ok(), lexer.slice()));
    }
    bail!("a `{{{{` is not closed")
}

impl<'a> TemplateParser<'a> {
    /// The nodes up to the end, or up to an `else` or `end`, whose tokens it gives too.
    fn nodes(&mut self, depth: usize) -> Result<(Vec<Node>, Option<Vec<Token<'a>>>)> {
        if depth > MAX_DEPTH {
            bail!("it is nested deeper than {MAX_DEPTH} levels");
        }
        let mut nodes = Vec::new();
        loop {
            let rest = &self.text[self.at..];
            let (before, after) = rest.split_at(rest.find("{{").unwrap_or(rest.len()));
            let start = self.at + before.len();
            let before = if self.trims_next { before.trim_ascii_start() } else { before };
            if after.is_empty() {
                nodes.push(Node { source: before.into(), action: None });
                return Ok((nodes, None));
            }
            let Tag { tokens, trims, length } = tag(after)?;
            nodes.push(Node { source: if trims[0] { before.trim_ascii_end() } else { before }.into(), action: None });
            self.at = start + length;
            self.trims_next = trims[1];
            let action = match tokens[..] {
                [] => continue,
                [(_, "end" | "else"), ..] => return Ok((nodes, Some(tokens))),
                [(_, "if" | "with" | "range" | "define" | "block"), ..] => self.block(&tokens, depth)?,
                [(Some(TemplateToken::Path), name), (_, ":=" | "="), ref value @ ..] => {
                    let action = self.pipeline(value, 0).map(|value| Action::Assign(name.into(), value));
                    self.variables.extend(action.is_ok().then_some(name));
                    action
                }
                _ => self.pipeline(&tokens, 0).map(Action::Print),
            };
            let action = action.map_err(|problem| self.problems.push(problem)).ok();
            nodes.push(Node { source: self.text[start..self.at].into(), action });
        }
    }

    /// Reads a block to its `end`. The outer error spoils the whole template, and the inner one only the block.
    fn block(&mut self, opening: &[Token<'a>], depth: usize) -> Result<Result<Action>> {
        let (keyword, head) = (opening[0].1, &opening[1..]);
        let (declared, subject) = match head.iter().position(|(_, text)| *text == ":=") {
            Some(at) => (&head[..at], &head[at + 1..]),
            None => (&head[..0], head),
        };
        let (subject, known, problems) = (self.pipeline(subject, 0), self.variables.len(), self.problems.len());
        let names: Vec<&str> = declared.iter().map(|(_, text)| *text).filter(|text| *text != ",").collect();
        self.variables.extend(&names);
        let (body, closing) = self.nodes(depth + 1)?;
        self.variables.truncate(known);
        let otherwise = match closing.as_deref() {
            Some([(_, "end")]) => Ok(Vec::new()),
            Some([(_, "else")]) => match self.nodes(depth + 1)? {
                (nodes, Some(closing)) if matches!(closing[..], [(_, "end")]) => Ok(nodes),
                _ => bail!("an `else` has no `end`"),
            },
            Some([(_, "else"), chained @ ..]) if matches!(chained[0].1, "if" | "with") => {
                self.block(chained, depth + 1)?.map(|action| vec![Node { source: String::new(), action: Some(action) }])
            }
            _ => bail!("`{keyword}` has no `end`"),
        };
        let block = subject.and_then(|subject| Ok(Block { subject, body, otherwise: otherwise? }));
        let action = block.and_then(|block| match keyword {
            "range" => Ok(Action::Range(names.into_iter().map(String::from).collect(), block)),
            "if" if names.is_empty() => Ok(Action::If(block)),
            "with" if names.is_empty() => Ok(Action::With(block)),
            _ => bail!("this form of `{keyword}` is not supported"),
        });
        // One cause is enough for a block that stays as text.
        Ok(action.inspect_err(|_| self.problems.truncate(problems)))
    }

    /// Commands with `|` between them. Each gets the value of the one before as its last argument.
    fn pipeline(&self, tokens: &[Token], depth: usize) -> Result<Term> {
        let (mut piped, mut depth) = (None, depth);
        for command in split_outside_brackets(tokens, |(_, text)| *text == "|") {
            depth += 1;
            if depth > MAX_DEPTH {
                bail!("it has more than {MAX_DEPTH} calls within each other");
            }
            let command = command.strip_suffix(&[(Some(TemplateToken::Symbol), "|")]).unwrap_or(command);
            let operands = split_outside_brackets(command, |_| true);
            piped = Some(match operands[..] {
                [&[(Some(TemplateToken::Word), name)], ref arguments @ ..] if !matches!(name, "true" | "false") => {
                    let unknown = || invalid!("the function `{name}` is not supported");
                    let function = FUNCTIONS.iter().find(|function| function.name == name).ok_or_else(unknown)?;
                    let arguments = arguments.iter().map(|argument| self.operand(argument, depth));
                    let arguments: Vec<Term> = arguments.chain(piped.map(Ok)).collect::<Result<_>>()?;
                    if !function.arity.contains(&arguments.len()) {
                        bail!("`{name}` does not take {} arguments", arguments.len());
                    }
                    Term::Call(function, arguments)
                }
                [operand] if piped.is_none() => self.operand(operand, depth)?,
                _ => bail!("only a function takes arguments"),
            });
        }
        piped.ok_or_else(|| invalid!("a value is missing"))
    }

    fn operand(&self, tokens: &[Token], depth: usize) -> Result<Term> {
        Ok(Term::Constant(match *tokens {
            [(_, "("), ref inner @ .., (_, ")")] => return self.pipeline(inner, depth),
            [(Some(TemplateToken::Path), path)] => {
                let (name, fields) = path.split_once('.').unwrap_or((path, ""));
                let name = if name.is_empty() { "." } else { name };
                if !self.variables.contains(&name) {
                    bail!("there is no variable `{name}`");
                }
                return Ok(Term::Path(name.into(), fields.split_terminator('.').map(String::from).collect()));
            }
            [(Some(TemplateToken::Str), text)] => TemplateValue::Text(unquote(text)?),
            [(Some(TemplateToken::Number), text)] if let Ok(value) = text.parse() => TemplateValue::Int(value),
            [(Some(TemplateToken::Number), text)] if let Ok(value) = text.parse() => TemplateValue::Float(value),
            [(Some(TemplateToken::Word), text)] if let Ok(value) = text.parse() => TemplateValue::Bool(value),
            _ => bail!("`{}` cannot stand here", tokens.first().map_or("", |(_, text)| text)),
        }))
    }
}

/// Cuts `tokens` after each one that `ends_part` and leaves no bracket open.
fn split_outside_brackets<'t, 'a>(tokens: &'t [Token<'a>], ends_part: fn(&Token) -> bool) -> Vec<&'t [Token<'a>]> {
    let mut open = 0;
    let ends = |token: &Token| {
        open += i32::from(token.1 == "(") - i32::from(token.1 == ")");
        open == 0 && ends_part(token)
    };
    tokens.split_inclusive(ends).collect()
}
