//! The `influxdata/influxdb` package: reading and writing buckets.

mod to;

use crate::diagnostic::{Error, ErrorKind, Result, invalid};
use crate::eval::{Builtin, Call, Package};
use crate::frame::{Array, Cell, Column, Frame, Name, Type, VALUE};
use crate::plan::{Limit, Node, Op, Plan, Scan, Transform};
use crate::store::{ORGANIZATION_ID, bucket_id, unknown_bucket};
use crate::time::Interval;
use crate::value::{Effects, Value};

pub(crate) static PACKAGE: Package = Package::new("influxdata/influxdb", "Reads and writes buckets.", builtins, "");

fn builtins() -> Vec<Builtin> {
    vec![
        Builtin::new(
            "from",
            "(?bucket: string, ?bucketID: string, ?org: string, ?orgID: string, ?host: string, ?token: string) \
             => stream[{B with _measurement: string, _field: string, _time: time, _value: A}]",
            "Reads a bucket, with one table for each series, in time order.",
            |call| read(call).map(Value::from),
        ),
        Builtin::new(
            "to",
            "(<-tables: stream[A], ?bucket: string, ?bucketID: string, ?org: string, ?orgID: string, ?host: string, \
             ?token: string, ?timeColumn: string, ?measurementColumn: string, ?tagColumns: [string], \
             ?fieldFn: (r: A) => B) => stream[A] where A: Record, B: Record",
            "Writes rows to a bucket, which it creates if need be. String columns become tags.",
            to::to,
        )
        .effects(Effects::WRITES),
        Builtin::new(
            "wideTo",
            "(<-tables: stream[A], ?bucket: string, ?bucketID: string, ?org: string, ?orgID: string, ?host: string, \
             ?token: string) => stream[A] where A: Record",
            "Writes pivoted rows to a bucket. The group key becomes tags, and the other columns fields.",
            to::wide_to,
        )
        .effects(Effects::WRITES),
        Builtin::new(
            "buckets",
            "(?org: string, ?orgID: string, ?host: string, ?token: string) => stream[{name: string, id: string, \
             organizationID: string, retentionPolicy: string, retentionPeriod: int}]",
            "Lists the buckets: mounted, stored and built in.",
            buckets,
        )
        .effects(Effects::READS),
        Builtin::new(
            "cardinality",
            "(?bucket: string, ?bucketID: string, ?org: string, ?orgID: string, ?host: string, ?token: string, \
             start: A, ?stop: B, ?predicate: (r: {T with _measurement: string, _field: string, _value: S}) => bool) \
             => stream[{_start: time, _stop: time, _value: int}] where A: Timeable, B: Timeable",
            "Counts the series that have points in a range of time.",
            cardinality,
        )
        .effects(Effects::READS)
        .effects_if(Effects::RELATIVE_TIME, |it| !it.is_absolute("stop")),
    ]
}

/// Another server's buckets are out of reach.
fn refuse_host(call: &Call) -> Result<()> {
    if call.or::<&str>("host", "")?.is_empty() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Unsupported, "`host` is not supported: Millrace uses only its own buckets"))
}

/// The names of the buckets that the caller may read.
fn readable_names(call: &Call) -> Result<Vec<String>> {
    Ok(call.evaluator.host.buckets(call.evaluator.permissions())?.into_iter().map(|bucket| bucket.name).collect())
}

/// The bucket that a call names. `with_id` finds the name for an ID, among the buckets that the call may use.
fn bucket_name(call: &Call, with_id: impl Fn(&str) -> Result<Option<String>>) -> Result<Name> {
    refuse_host(call)?;
    let given = |name| Ok::<_, Error>(call.optional::<Name>(name)?.filter(|text| !text.is_empty()));
    match (given("bucket")?, given("bucketID")?) {
        (Some(name), None) => Ok(name),
        (None, Some(id)) => {
            // Some scripts give a name as the ID.
            for candidate in [id.to_string(), bucket_id(&id)] {
                if let Some(name) = with_id(&candidate)? {
                    return Ok(name.as_str().into());
                }
            }
            Err(unknown_bucket(&id, &readable_names(call)?))
        }
        (None, None) => Err(invalid!("missing required argument `bucket`")),
        (Some(_), Some(_)) => Err(invalid!("give `bucket` or `bucketID`, not both")),
    }
}

fn read(call: &Call) -> Result<Plan> {
    let bucket = bucket_name(call, |id| Ok(readable_names(call)?.into_iter().find(|name| bucket_id(name) == id)))?;
    let provider = call.evaluator.host.bucket(call.evaluator.permissions(), &bucket, call.now)?;
    if let Some(lookup) = provider.clone().as_lookup(&call.evaluator.context()) {
        let rows =
            Transform { is_lookup: true, ..Transform::source(lookup).detail(format!("the lookup table {bucket}")) };
        return Node::new(rows.into(), Vec::new(), call.site);
    }
    Node::new(Op::Scan(Scan::new(bucket, provider)), Vec::new(), call.site)
}

fn buckets(call: &Call) -> Result<Value> {
    refuse_host(call)?;
    let (host, caller) = (call.evaluator.host.clone(), call.evaluator.permissions());
    let list = move |_: &_| {
        let all = host.buckets(caller)?;
        let ids: Vec<String> = all.iter().map(|bucket| bucket_id(&bucket.name)).collect();
        let columns = vec![
            Column::row("name", Array::from_strs(all.iter().map(|bucket| &*bucket.name))),
            Column::row("id", Array::from_strs(ids.iter().map(String::as_str))),
            Column::key("organizationID", Array::from_strs([ORGANIZATION_ID])),
            Column::row("retentionPolicy", Array::constant(Type::Str, Cell::Str(""), all.len())),
            Column::row("retentionPeriod", all.iter().map(|it| it.retention.unwrap_or(0)).collect::<Vec<i64>>()),
        ];
        Ok(vec![Frame::new(columns, [0, all.len()])])
    };
    call.node(Transform::source(list), Vec::new())
}

fn cardinality(call: &Call) -> Result<Value> {
    let start = call.bound("start")?.ok_or_else(|| invalid!("missing required argument `start`"))?;
    let range = Interval { start, stop: call.bound("stop")?.unwrap_or(call.now) };
    let mut steps = vec![Op::Range { range, keep_empty: false }];
    if call.optional::<&Value>("predicate")?.is_some() {
        steps.push(Op::Filter(super::universe::filter(call, "predicate")?));
    }
    steps.push(Op::Limit(Limit { count: 1, offset: 0, from_end: false }));
    let series = steps.into_iter().try_fold(read(call)?, |plan, step| Node::new(step, vec![plan], call.site))?;
    // A second input that is never empty, so that no series at all still gives a count.
    let anchor = Node::new(Transform::one_empty_table().into(), Vec::new(), call.site)?;
    let count = |inputs: Vec<Vec<Frame>>, _: &_| {
        let count: usize = inputs[0].iter().map(Frame::rows).sum();
        Ok(vec![Frame::single_rows(vec![Column::row(VALUE, vec![count as i64])], 1)])
    };
    call.node(Transform::new(count).reading([VALUE; 0]), vec![series, anchor])
}
