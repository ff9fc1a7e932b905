//! `$lookup`.
//!
//! An equality join probes an index if there is one, and otherwise hashes the other collection
//! once. A pipeline is parsed anew for each set of variables, which turns them into constants that
//! an index can serve. Either way, results are remembered for rows that ask the same.

use std::sync::Arc;

use foldhash::HashMap;

use super::parse::{self, Place};
use super::{Namespace, Pipeline, Session, Stage, map_rows};
use crate::expression::{Expr, Scope, check_variable_count, check_variable_name, push_checked};
use crate::options::Options;
use crate::path::Leaf;
use crate::{
    ArrayBuilder, Builder, Context, Doc, Document, Filter, Part, Path, Result, Row, Rows, Value,
};
use crate::{code, doc, fail, key};

/// The name of another collection in the same database.
pub(super) struct Foreign(String);

impl Foreign {
    pub fn parse(name: Value, pipeline: &Pipeline) -> Result<Foreign> {
        match name {
            Value::Missing if !pipeline.needs_collection() => Ok(Foreign(String::new())),
            Value::String(name)
                if name.is_empty() || name.contains('\0') || name.starts_with('.') =>
            {
                fail!(code::INVALID_NAMESPACE, "invalid namespace: '{name}'")
            }
            Value::String(name) => Ok(Foreign(name.into())),
            _ => fail!(
                code::FAILED_TO_PARSE,
                "the other collection must be named by a string, unless the pipeline starts with $documents"
            ),
        }
    }

    pub fn session(&self, session: &Session) -> Session {
        Session {
            namespace: Namespace {
                database: session.namespace.database.clone(),
                collection: self.0.clone(),
            },
            ..session.clone()
        }
    }
}

/// The `let` of a stage, whose values each row gives.
pub(super) struct Bindings(Vec<(String, Expr)>);

impl Bindings {
    pub fn parse(spec: Doc, context: &Context) -> Result<Bindings> {
        check_variable_count(spec)?;
        let bindings = spec.iter().map(|(name, spec)| {
            check_variable_name(name).and_then(|()| Ok((name.into(), Expr::parse(spec, context)?)))
        });
        bindings.collect::<Result<_>>().map(Bindings)
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<Document> {
        let mut values = Builder::new();
        for (name, expr) in &self.0 {
            values.push(name, expr.evaluate(scope)?);
        }
        Ok(values.finish())
    }

    /// Without values, the variables are only declared.
    pub fn define(&self, values: Option<Doc>, context: &Context) -> Context {
        let mut context = context.clone();
        for (name, _) in &self.0 {
            context.variables.define(name, values.map(|values| values.get(name).to_owned()));
        }
        context
    }
}

pub(super) struct Lookup {
    from: Foreign,
    output: Path,
    /// The local field and the foreign one.
    join: Option<(Path, Path)>,
    bindings: Bindings,
    stages: Document,
    /// With its variables only declared, so it can run as it is only if there are none.
    pipeline: Pipeline,
    place: Place,
}

impl Lookup {
    pub fn parse(spec: Doc, context: &Context, place: Place) -> Result<Lookup> {
        let options =
            Options::new("$lookup", spec, "from as localField foreignField let pipeline")?;
        let path = |name| options.string(name)?.map(Path::checked).transpose();
        let stages = options.array("pipeline")?;
        let variables = options.document("let")?;
        let output = Path::checked(options.required("as", Options::string)?)?;
        let join = match (path("localField")?, path("foreignField")?, stages) {
            (Some(_), Some(_), None) if variables.is_some() => fail!(
                code::FAILED_TO_PARSE,
                "$lookup with a 'let' argument must also specify 'pipeline'"
            ),
            (Some(local), Some(foreign), _) => Some((local, foreign)),
            (None, None, Some(_)) => None,
            _ => fail!(
                code::FAILED_TO_PARSE,
                "$lookup requires either 'pipeline' or both 'localField' and 'foreignField' to be specified"
            ),
        };
        let (stages, place) = (stages.unwrap_or(Doc::EMPTY), place.inside("$lookup"));
        let bindings = Bindings::parse(variables.unwrap_or(Doc::EMPTY), context)?;
        let pipeline = parse::pipeline(stages, &bindings.define(None, context), place)?;
        let from = Foreign::parse(spec.get("from"), &pipeline)?;
        Ok(Lookup { from, output, join, bindings, stages: stages.to_owned(), pipeline, place })
    }
}

impl Stage for Lookup {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let mentions = |operator: &str| {
            memchr::memmem::find(self.stages.bytes(), operator.as_bytes()).is_some()
        };
        let is_random = mentions("$rand") || mentions("$sample");
        let mut join = Join {
            cache_room: if is_random { 0 } else { session.context.memory_limit / 4 },
            foreign: self.from.session(session),
            lookup: self,
            table: None,
            cache: HashMap::default(),
        };
        Ok(map_rows(input, session.context.clone(), move |scope| join.extend(scope).map(Some)))
    }
}

struct Join {
    lookup: Arc<Lookup>,
    foreign: Session,
    /// Decided at the first row. `Some(None)` means to query for each.
    table: Option<Option<Table>>,
    cache: HashMap<Vec<u8>, Document>,
    cache_room: usize,
}

impl Join {
    fn extend(&mut self, scope: &Scope) -> Result<Document> {
        let variables = self.lookup.bindings.evaluate(scope)?;
        let mut values = Vec::new();
        if let Some((local, _)) = &self.lookup.join {
            values_at(Value::Document(scope.root), local.parts(), &mut values);
            values.extend(values.is_empty().then_some(Value::Null));
        }
        let mut question = variables.bytes().to_vec();
        values.iter().for_each(|&value| key::encode(value, None, &mut question));
        if let Some(matches) = self.cache.get(&question) {
            return self.lookup.output.set_nested(scope.root, Value::Array(matches.as_doc()));
        }
        let mut matches = ArrayBuilder::new();
        self.find(&values, variables.as_doc())?
            .try_for_each(|row| push_checked(&mut matches, (&row?.document).into()))?;
        let matches = matches.finish();
        let extended = self.lookup.output.set_nested(scope.root, Value::Array(matches.as_doc()));
        if let Some(room) =
            self.cache_room.checked_sub(question.len() + matches.bytes().len() + 128)
        {
            self.cache_room = room;
            self.cache.insert(question, matches);
        }
        extended
    }

    fn find(&mut self, values: &[Value], variables: Doc) -> Result<Rows> {
        let (lookup, foreign) = (&self.lookup, &self.foreign);
        let pipeline = match lookup.bindings.0.is_empty() {
            true => lookup.pipeline.clone(),
            false => parse::pipeline(
                lookup.stages.as_doc(),
                &lookup.bindings.define(Some(variables), &foreign.context),
                lookup.place,
            )?,
        };
        let session = pipeline.session(&foreign.namespace, foreign.collections.clone());
        let Some((_, path)) = &lookup.join else {
            return pipeline.run_matching(Filter::everything(&session.context), &session);
        };
        if self.table.is_none() {
            let needs_query = lookup
                .stages
                .as_doc()
                .at(0)
                .as_document()
                .is_some_and(|first| first.has("$geoNear") || first.has("$documents"))
                || pipeline.query().filter.text().is_some()
                || foreign.collections.is_indexed(&foreign.namespace, path);
            self.table = Some(if needs_query { None } else { Table::build(path, foreign)? });
        }
        match &self.table {
            Some(Some(table)) => pipeline.run_on(
                table.probe(values, &foreign.context),
                &foreign.namespace,
                foreign.collections.clone(),
            ),
            _ => pipeline.run_matching(any_of(path, values, &session.context)?, &session),
        }
    }
}

/// The values that a local field joins on. Arrays are taken apart, and what is missing is left out.
pub(super) fn values_at<'d>(value: Value<'d>, parts: &[Part], out: &mut Vec<Value<'d>>) {
    match (value, parts.split_first()) {
        (Value::Array(items), None) => out.extend(items.values()),
        (_, None) => out.extend(value.present()),
        (Value::Document(doc), Some((part, rest))) => values_at(doc.get(&part.name), rest, out),
        (Value::Array(items), Some((part, rest))) => match part.index {
            Some(index) => values_at(items.at(index), rest, out),
            None => items
                .values()
                .filter(|item| item.as_document().is_some())
                .for_each(|item| values_at(item, parts, out)),
        },
        _ => {}
    }
}

/// A filter for the documents whose field equals one of the values.
pub(super) fn any_of(path: &Path, values: &[Value], context: &Context) -> Result<Filter> {
    let path = path.as_str();
    let equality = |value: Value| doc! { path: &doc! { "$eq": value } };
    let mut filter = Builder::new();
    match values {
        [value] => _ = filter.extend(equality(*value).as_doc()),
        // `$in` would read these as patterns or operators.
        _ if values.iter().any(|value| matches!(value, Value::Regex(..) | Value::Document(_))) => {
            filter.array("$or", |all| {
                values.iter().for_each(|&value| all.extend([&equality(value)]))
            });
        }
        _ => filter.document(path, |operators| {
            operators.array("$in", |all| all.extend(values.iter().copied()))
        }),
    }
    Filter::parse(filter.finish().as_doc(), context)
}

/// A whole collection, hashed by one field.
#[derive(Default)]
struct Table {
    rows: Vec<Row>,
    positions: HashMap<Vec<u8>, Vec<usize>>,
}

impl Table {
    /// `None` if it does not fit in memory.
    fn build(path: &Path, session: &Session) -> Result<Option<Table>> {
        let (mut table, mut bytes) = (Table::default(), 0);
        for row in session
            .collections
            .find(&session.namespace, Filter::everything(&session.context).into())?
        {
            let row = row?;
            path.any((&row.document).into(), Leaf::Both, &mut |value, _| {
                let key = key::of(value, session.context.collation());
                bytes += key.len() + 64;
                table.positions.entry(key).or_default().push(table.rows.len());
                false
            });
            bytes += size_of::<Row>() + row.document.bytes().len();
            if bytes > session.context.memory_limit {
                return Ok(None);
            }
            table.rows.push(row);
        }
        Ok(Some(table))
    }

    fn probe(&self, values: &[Value], context: &Context) -> Rows {
        let lists = values
            .iter()
            .filter_map(|&value| self.positions.get(&key::of(value, context.collation())));
        let positions: std::collections::BTreeSet<_> = lists.flatten().collect();
        let rows: Vec<_> =
            positions.into_iter().map(|&position| Ok(self.rows[position].clone())).collect();
        Box::new(rows.into_iter())
    }
}
