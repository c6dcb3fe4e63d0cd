//! Queries generated from `grammar/promql.ebnf`, damaged ones, and those past a limit.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{answer, mount};
use crate::Engine;
use crate::diagnostic::{ErrorKind, FileId};
use crate::promql::parser::{MAX_HEIGHT, MAX_NESTING, parse};
use crate::promql::variables::Variables;
use crate::promql::{self, Timing};
use crate::testing::ebnf::Grammar;

#[test]
fn generated_queries_parse() {
    let grammar = Grammar::parse(include_str!("../../../grammar/promql.ebnf"));
    let mut unused: BTreeSet<_> = grammar.rules().map(String::from).collect();
    for seed in 0..600 {
        let mut accept = |rule: &str, text: &str| {
            unused.remove(rule);
            match rule {
                "function" => promql::function_names().any(|name| name == text),
                "name" => !["or", "on", "by", "inf", "nan"].contains(&&*text.to_lowercase()),
                "Matching" => !text.trim_end().ends_with("group_left") && !text.trim_end().ends_with("group_right"),
                "Selector" => {
                    text.starts_with('{')
                        || parse(text, FileId(1), &Variables::Off).err().is_none_or(|it| !it.message.contains("twice"))
                }
                "exponent" => text.len() < 4,
                "duration" => promql::parse_duration(text).is_some(),
                "number" => text.len() < 16,
                "escape" => text.len() == 2 || ["\\x1", "\\01", "\\u1"].iter().any(|start| text.starts_with(start)),
                _ => true,
            }
        };
        let query = grammar.generate("Expression", 10 + seed % 150, &mut Rng::with_seed(seed as u64), &mut accept);
        parse(&query, FileId(1), &Variables::Off)
            .unwrap_or_else(|error| panic!("{error} at {:?} in:\n{query}", error.span));
    }
    assert_eq!(unused, BTreeSet::new(), "some rules were never generated");
}

fn engine() -> Engine {
    let mut engine = Engine::new().unwrap();
    engine.resources.timeout = Some(std::time::Duration::from_secs(60));
    mount(&engine, &[([("__name__".into(), "a".into())].into(), vec![(0, Some(1.0)), (1_000_000_000, Some(2.0))])]);
    engine
}

#[test]
fn damaged_queries_give_errors_in_their_own_text() {
    const QUERY: &str = r#"topk by ( b ) ( 2 , rate ( a { b != "c" , d =~ "e.*|" } [ 5m ] offset 1s @ 9 ) > bool on ( b ) group_left ( c ) - a ) or label_replace ( min_over_time ( a [ 1m : 9s ] ) , "b" , "$1" , "c" , "(.*)" ) ^ scalar ( a )"#;
    let (words, engine, mut rng) = (QUERY.split(' ').collect::<Vec<_>>(), engine(), Rng::with_seed(4));
    let strays =
        ["0", "-", "1e300", "NaN", "290y", "\"\"", "\"${x}\\n/\"", "__name__", "_value", "é", "time()", "step()"];
    for _ in 0..800 {
        let mut query = words.clone();
        let at = rng.usize(..query.len());
        let choices = if rng.bool() { &words[..] } else { &strays[..] };
        query[at] = *rng.choice(choices).unwrap();
        let query = query.join(" ");
        if let Err(error) = answer(&engine, &query, Timing::Range { start: 0, end: 9_000_000_000, step: 3_000_000_000 })
        {
            assert_ne!(error.kind, ErrorKind::Internal, "{error} in {query}");
            assert!(error.span.is_visible() && query.get(error.span.range()).is_some(), "{error} in {query}");
        }
    }
}

#[test]
fn queries_work_up_to_the_limits_and_are_refused_past_them() {
    let engine = engine();
    let value =
        |query: String| answer(&engine, &query, Timing::Instant(0)).map(|it| it[0].1[0].1).map_err(|error| error.kind);
    let chain = |term: &str, count: u32| vec![term; count as usize].join(" + ");
    let nest = |open: &str, count: u32| open.repeat(count as usize) + "a" + &")".repeat(count as usize);
    assert_eq!(value(chain("a", MAX_HEIGHT)), Ok(MAX_HEIGHT.into()));
    assert_eq!(value(chain("time()", MAX_HEIGHT)), Ok(0.0));
    assert_eq!(value(nest("abs(", MAX_NESTING - 1)), Ok(1.0));
    for query in [
        chain("a", MAX_HEIGHT + 1),
        chain("1", 100_000),
        nest("(", MAX_NESTING),
        "-".repeat(100_000),
        "a".to_string() + &"[1m:]".repeat(9_999),
    ] {
        assert_eq!(value(query), Err(ErrorKind::Limit));
    }
}
