//! Finds the keys that a statement's `WHERE` confines it to.

use store::key::{Direction, KeyBuf, Range};

use super::{Select, Target, WriteStatement};
use crate::access::{Change, Get, Read, Shape, Source, Write};
use crate::api::Api;
use crate::error::{Result, invalid};
use crate::expression::{Condition, KeyCondition, KeyTest, Name, Operand, Path};
use crate::schema::{KeyAttribute, KeySchema, Table};
use crate::value::{ItemBuf, Literal};

const MAX_PARTITIONS: usize = 50;

/// Reads the partitions that the statement names, or else all. The whole `WHERE` is the filter.
pub fn read(table: &Table, select: Select, consistent: bool) -> Result<Read<'_>> {
    let source = Source::new(table, select.index.as_deref(), consistent)?;
    let (key, conjuncts) = (source.key(), conjuncts(select.condition));
    let hashes = conjuncts.iter().find_map(|condition| alternatives(condition, &key.hash));
    let (hashes_descend, direction) = order(&select.order, key, hashes.as_ref().map(Vec::len))?;
    let ranges = match hashes {
        None => vec![(Range::all(), KeyBuf::new())],
        Some(mut hashes) => {
            source.check_holds(conjuncts.iter().flat_map(Condition::paths))?;
            let mut attributes = key.with_limits();
            let (attribute, limit) = attributes.next().expect("a key has a hash attribute");
            hashes.iter().try_for_each(|hash| attribute.check_operand(hash.value(), limit))?;
            hashes.sort_by(|a, b| a.value().body.cmp(b.value().body));
            hashes.dedup();
            if hashes.len() > MAX_PARTITIONS {
                return Err(invalid!("Too many decomposed read operations for a given query."));
            }
            if hashes_descend {
                hashes.reverse();
            }
            let test =
                attributes.next().and_then(|(range, limit)| sort_test(&conjuncts, range, limit));
            let partitions = hashes.iter().map(|hash| KeyBuf::partition(hash.value().body));
            partitions.map(|it| (KeySchema::range_of(&it, test.as_ref()), it)).collect()
        }
    };
    Ok(Read {
        fetch: source.needs_table_for(&select.shape)?,
        shape: Some(select.shape),
        filter: Some(Condition::All(conjuncts)),
        limit: None,
        source,
        ranges,
        direction,
    })
}

/// A `SELECT` of one item.
pub fn get(api: &Api, select: Select, consistent: bool) -> Result<(Get, Shape)> {
    let table = api.table(&select.table)?;
    let conjuncts = conjuncts(select.condition);
    let schema = &table.schema().key;
    let is_only_key = select.index.is_none() && conjuncts.len() == schema.attributes().count();
    let key = whole_key(schema, &conjuncts).filter(|_| is_only_key);
    let key = key.ok_or_else(|| {
        invalid!(
            "Select statements within a batch or a transaction must specify the primary key in the \
             where clause."
        )
    })?;
    Ok((Get::new(table, key.as_item(), consistent)?, select.shape))
}

pub fn write(api: &Api, statement: WriteStatement, wants_item_on_failure: bool) -> Result<Write> {
    let WriteStatement { table, change, target, .. } = statement;
    let table = api.table(&table)?;
    let conjuncts = match target {
        Target::Item(item) => return Write::new(table, item, change),
        Target::Where(condition) => conjuncts(condition),
    };
    let schema = &table.schema().key;
    let key = whole_key(schema, &conjuncts).ok_or_else(|| {
        invalid!("Where clause does not contain a mandatory equality on all key attributes")
    })?;
    // The key's equalities fail where there is no item, which only a DELETE forgives.
    let mut condition = Condition::All(conjuncts);
    if matches!(change, Change::Delete) {
        let absent = Condition::Missing(Path::top_level(&schema.hash.name));
        condition = Condition::Any(vec![absent, condition]);
    }
    Ok(Write::new(table, key, change)?.only_if(Some(condition), wants_item_on_failure))
}

fn conjuncts(condition: Option<Condition>) -> Vec<Condition> {
    let mut parts = Vec::new();
    condition.into_iter().for_each(|condition| condition.into_conjuncts(&mut parts));
    parts
}

fn test_of(condition: &Condition, attribute: &KeyAttribute) -> Option<KeyTest> {
    let found = KeyCondition::of(condition).ok()?;
    (*found.attribute == *attribute.name).then_some(found.test)
}

/// An operand that no key could be is left to the filter.
fn sort_test(conjuncts: &[Condition], attribute: &KeyAttribute, limit: usize) -> Option<KeyTest> {
    let mut tests = conjuncts.iter().filter_map(|condition| test_of(condition, attribute));
    tests.find(|test| test.operands().all(|it| attribute.check_operand(it.value(), limit).is_ok()))
}

/// The values of which `attribute` must have one for the condition to hold, if it says.
fn alternatives(condition: &Condition, attribute: &KeyAttribute) -> Option<Vec<Literal>> {
    match condition {
        Condition::All(parts) => parts.iter().find_map(|part| alternatives(part, attribute)),
        Condition::Any(parts) => {
            let each = parts.iter().map(|part| alternatives(part, attribute));
            Some(each.collect::<Option<Vec<_>>>()?.concat())
        }
        Condition::In(Operand::Path(path), choices)
            if *path == Path::top_level(&attribute.name) =>
        {
            let literal = |choice: &Operand| match choice {
                Operand::Literal(literal) => Some(literal.clone()),
                _ => None,
            };
            choices.iter().map(literal).collect()
        }
        other => Some(vec![test_of(other, attribute)?.exact()?.clone()]),
    }
}

fn whole_key(schema: &KeySchema, conjuncts: &[Condition]) -> Option<ItemBuf> {
    let value = |attribute| {
        conjuncts.iter().find_map(|condition| test_of(condition, attribute)?.exact().cloned())
    };
    let parts = schema.attributes().map(|attribute| Some((&attribute.name, value(attribute)?)));
    let parts = parts.collect::<Option<Vec<_>>>()?;
    Some(ItemBuf::from_attributes(parts.iter().map(|(name, it)| (name.as_str(), it.value()))))
}

/// Whether partitions are read in descending order, and the direction within each.
fn order(
    terms: &[(Name, bool)],
    key: &KeySchema,
    partitions: Option<usize>,
) -> Result<(bool, Direction)> {
    if let Some((name, _)) = terms.iter().find(|(name, _)| !key.has(name.as_bytes())) {
        return Err(invalid!(
            "Variable reference {name} in ORDER BY clause must be part of the primary key"
        ));
    }
    let is_hash = |term: &(Name, bool)| *term.0 == *key.hash.name;
    match (terms.first(), partitions) {
        (None, _) => Ok((false, Direction::Forward)),
        (Some(_), None) => Err(invalid!(
            "Must have at least one non-optional hash key condition in WHERE clause when using \
             ORDER BY clause."
        )),
        (Some(first), Some(2..)) if !is_hash(first) => Err(invalid!(
            "Must have hash key first in ORDER BY clause when more than one hash key condition \
             specified in WHERE clause."
        )),
        (Some(first), _) => {
            // DynamoDB descends unless the sort key is named.
            let descends = terms.iter().find(|term| !is_hash(term)).is_none_or(|term| term.1);
            let direction = if descends { Direction::Backward } else { Direction::Forward };
            Ok((is_hash(first) && first.1, direction))
        }
    }
}
