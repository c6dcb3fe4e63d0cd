//! Leaves out the Parquet objects whose `key=value` folders a scan's predicate rules out, without opening them.
//!
//! Texts are never left out, since the types of their columns follow from all the files together.

use std::sync::Arc;

use super::objects::ListedObject;
use crate::expr::Expr;
use crate::flux::ast::BinaryOp;
use crate::frame::{Array, Cell, Column, FIELD, Frame, Name, Names, TIME, Type, VALUE};
use crate::provider::ScanRequest;

/// Those of the `objects` that may hold a series that the request selects. A file's own column counts before a
/// folder of the same name, so folders named as one of `columns` prove nothing.
pub(super) fn prune(objects: &[ListedObject], columns: &[Name], request: &ScanRequest) -> Vec<ListedObject> {
    let are_parquet = objects.iter().all(|listed| listed.object.is_named_parquet());
    let Some(predicate) = request.narrowest_predicate().filter(|_| are_parquet) else { return objects.to_vec() };
    let folders = objects.chunk_by(|a, b| a.tags == b.tags);
    folders
        .filter(|same| may_hold(&predicate, &folder_key(&same[0].tags, columns), request))
        .flatten()
        .cloned()
        .collect()
}

/// One table, with the key columns that all the series in a folder share.
fn folder_key(tags: &[(Name, Name)], columns: &[Name]) -> Frame {
    let mut key = Vec::new();
    for (position, (name, value)) in tags.iter().enumerate() {
        let is_repeat = tags[..position].iter().any(|outer| outer.0 == *name);
        if !is_repeat && !value.is_empty() && !columns.contains(name) && ![TIME, VALUE, FIELD].contains(&&**name) {
            key.push(Column::key(name.clone(), Array::constant(Type::Str, Cell::Str(value), 1)));
        }
    }
    Frame::single_rows(key, 1).sorted_by_name()
}

/// False if `predicate` rejects every series that has `key`, whatever its other tags.
fn may_hold(predicate: &Arc<Expr>, key: &Frame, request: &ScanRequest) -> bool {
    let known = Names::only(key.keys().map(|column| &column.name));
    if predicate.reads(0).intersect(&known.complement()) == Names::NONE {
        let alone = ScanRequest { predicate: Some(predicate.clone()), hint: None, ..request.clone() };
        return alone.select(key).map_or(true, |selected| selected.value(0));
    }
    match (&predicate.terms(BinaryOp::And)[..], &predicate.terms(BinaryOp::Or)[..]) {
        (terms @ [_, _, ..], _) => terms.iter().all(|term| may_hold(term, key, request)),
        (_, terms @ [_, _, ..]) => terms.iter().any(|term| may_hold(term, key, request)),
        _ => true,
    }
}
