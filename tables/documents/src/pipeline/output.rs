//! `$out` and `$merge`, which write a pipeline's results.

use std::sync::Arc;

use super::lookup::Bindings;
use super::{Namespace, Pipeline, Session, Stage, deferred, map_rows};
use crate::expression::Scope;
use crate::limits::with_id;
use crate::options::Options;
use crate::{Builder, Context, Doc, Document, Filter, Path, Result, Rows, Update, Value};
use crate::{code, doc, fail, new_object_id, prepare_insert};

struct Target {
    database: Option<String>,
    collection: String,
}

impl Target {
    /// The codes are for a system collection and for an internal database.
    fn resolve(&self, session: &Session, codes: [i32; 2]) -> Result<Namespace> {
        let database = self.database.as_ref().unwrap_or(&session.namespace.database);
        let into = Namespace { database: database.clone(), collection: self.collection.clone() };
        let is_bad_database = database.is_empty()
            || database.len() > 63
            || database.contains(['/', '\\', '.', ' ', '"', '$', '\0']);
        let name = &into.collection;
        if is_bad_database || name.is_empty() || name.starts_with('.') || name.contains(['\0', '$'])
        {
            fail!(code::INVALID_NAMESPACE, "Invalid target namespace: '{into}'");
        }
        if name.starts_with("system.") {
            fail!(codes[0], "Cannot write to special collection: {name}");
        }
        if matches!(database.as_str(), "admin" | "local" | "config")
            && *database != session.namespace.database
        {
            fail!(codes[1], "Cannot write to internal database: {database}");
        }
        Ok(into)
    }
}

pub(super) struct Out(Target, Option<Document>);

impl Out {
    pub fn parse(spec: Value) -> Result<Out> {
        let spec = match spec {
            Value::String(name) => {
                return Ok(Out(Target { database: None, collection: name.into() }, None));
            }
            Value::Document(spec) => Options::new("$out", spec, "db coll timeseries")?,
            _ => fail!(
                16990,
                "$out only supports a string or object argument, but found {}",
                spec.type_name()
            ),
        };
        let collection = spec.required("coll", Options::string)?.into();
        let database = Some(spec.required("db", Options::string)?.into());
        Ok(Out(Target { database, collection }, spec.document("timeseries")?.map(Doc::to_owned)))
    }
}

impl Stage for Out {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let (into, collections) =
            (self.0.resolve(session, [17385, 31321])?, session.collections.clone());
        Ok(deferred(move || {
            collections.replace_all(&into, self.1.as_ref().map(Document::as_doc), input)?;
            Ok(Box::new(std::iter::empty()))
        }))
    }
}

pub(super) struct Merge {
    target: Target,
    on: Vec<Path>,
    matched: Matched,
    unmatched: Unmatched,
}

enum Matched {
    Replace,
    Keep,
    Merge,
    Fail,
    Pipeline(Document, Bindings),
}

#[derive(Clone, Copy, PartialEq)]
enum Unmatched {
    Insert,
    Discard,
    Fail,
}

impl Merge {
    pub fn parse(spec: Value, context: &Context) -> Result<Merge> {
        let short = doc! { "into": spec };
        let spec = match spec {
            Value::String("") => {
                fail!(code::INVALID_NAMESPACE, "Invalid $merge target namespace: ''")
            }
            Value::String(_) => short.as_doc(),
            Value::Document(spec) => spec,
            _ => fail!(
                code::TYPE_MISMATCH,
                "$merge only supports a string or object argument, but found {}",
                spec.type_name()
            ),
        };
        let options = Options::new("$merge", spec, "into on let whenMatched whenNotMatched")?;
        let choices = [
            ("insert", Unmatched::Insert),
            ("discard", Unmatched::Discard),
            ("fail", Unmatched::Fail),
        ];
        let merge = Merge {
            target: parse_target(options.required("into", Options::any)?)?,
            on: parse_on(spec.get("on").or("_id".into()))?,
            unmatched: options.choice("whenNotMatched", &choices)?.unwrap_or(Unmatched::Insert),
            matched: parse_matched(spec.get("whenMatched"), options.document("let")?, context)?,
        };
        if matches!(merge.matched, Matched::Keep | Matched::Fail)
            && merge.unmatched != Unmatched::Insert
        {
            fail!(
                51181,
                "This combination of $merge's 'whenMatched' and 'whenNotMatched' is not supported"
            );
        }
        Ok(merge)
    }

    fn write(&self, scope: &Scope, into: &Namespace, session: &Session) -> Result<()> {
        let mut new = scope.root.to_owned();
        for path in self.on.iter().filter(|path| path.get_nested(scope.root).is_missing()) {
            new = match path.as_str() {
                "_id" => with_id(Value::ObjectId(new_object_id()), new.as_doc()),
                _ => path.set_nested(new.as_doc(), Value::Null)?,
            };
        }
        let new = new.as_doc();
        let mut filter = Builder::new();
        for path in &self.on {
            match path.get_nested(new) {
                Value::Array(_) => {
                    fail!(51185, "$merge write error: 'on' field '{path}' cannot be an array")
                }
                Value::Undefined => {
                    fail!(51132, "$merge write error: 'on' field '{path}' cannot be undefined")
                }
                value => filter.push(path.as_str(), &doc! { "$eq": value }),
            };
        }
        let filter = Filter::parse(filter.finish().as_doc(), scope.context)?;
        session.collections.modify(into, &filter, &mut |old| match (old, self.unmatched) {
            (Some(old), _) => self.combine(old, new, &filter, scope),
            (None, Unmatched::Insert) => Ok(Some(Document::trusted(prepare_insert(new)?.into_owned()))),
            (None, Unmatched::Discard) => Ok(None),
            (None, Unmatched::Fail) => {
                fail!(13113, "$merge could not find a matching document in the target collection for at least one document in the source collection")
            }
        })
    }

    fn combine(
        &self,
        old: Doc,
        new: Doc,
        filter: &Filter,
        scope: &Scope,
    ) -> Result<Option<Document>> {
        let update = match &self.matched {
            Matched::Keep => return Ok(None),
            Matched::Fail => fail!(
                code::DUPLICATE_KEY,
                "E11000 duplicate key error: $merge found an existing document for {filter:?}"
            ),
            Matched::Replace => Update::replacing(new, scope.context),
            Matched::Merge => {
                let mut fields = crate::accumulator::Fields::default();
                old.iter().chain(new.iter()).for_each(|(name, value)| _ = fields.set(name, value));
                Update::replacing(fields.to_builder().finish().as_doc(), scope.context)
            }
            Matched::Pipeline(stages, bindings) => {
                let mut context =
                    bindings.define(Some(bindings.evaluate(scope)?.as_doc()), scope.context);
                context.variables.define("new", Some(Value::Document(new).to_owned()));
                Update::parse(Value::Array(stages.as_doc()), None, &context)?
            }
        };
        update.apply(old, filter).map(Some)
    }
}

impl Stage for Merge {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let (into, session) = (self.target.resolve(session, [31319, 31320])?, session.clone());
        if self.on != [Path::new("_id")] && !session.collections.is_unique(&into, &self.on)? {
            fail!(51183, "Cannot find index to verify that join fields will be unique");
        }
        Ok(map_rows(input, session.context.clone(), move |scope| {
            self.write(scope, &into, &session).map(|()| None)
        }))
    }
}

fn parse_target(into: Value) -> Result<Target> {
    match into {
        Value::String("") => fail!(5786800, "$merge 'into' field cannot be an empty string"),
        Value::String(name) => Ok(Target { database: None, collection: name.into() }),
        Value::Document(names) => {
            let names = Options::new("$merge.into", names, "db coll")?;
            let Some(collection) = names.string("coll")?.filter(|name| !name.is_empty()) else {
                fail!(
                    5786801,
                    "$merge 'into' field must specify a 'coll' that is not empty, null or undefined"
                );
            };
            Ok(Target {
                database: names.string("db")?.filter(|name| !name.is_empty()).map(Into::into),
                collection: collection.into(),
            })
        }
        _ => fail!(
            51178,
            "$merge 'into' field must be either a string or an object, but found {}",
            into.type_name()
        ),
    }
}

fn parse_on(on: Value) -> Result<Vec<Path>> {
    let names = match on {
        Value::String(_) => vec![on],
        Value::Array(names) if names.is_empty() => {
            fail!(51187, "If explicitly specifying $merge 'on', must include at least one field")
        }
        Value::Array(names) => names.values().collect(),
        _ => fail!(
            51186,
            "$merge 'on' field must be either a string or an array of strings, but found {}",
            on.type_name()
        ),
    };
    let mut seen = foldhash::HashSet::default();
    let paths = names.into_iter().map(|name| match name {
        Value::String(name) if seen.insert(name) => Path::checked(name),
        Value::String(name) => fail!(31465, "Found a duplicate field '{name}' in $merge 'on'"),
        _ => fail!(
            51134,
            "$merge 'on' array elements must be strings, but found {}",
            name.type_name()
        ),
    });
    paths.collect()
}

fn parse_matched(mode: Value, variables: Option<Doc>, context: &Context) -> Result<Matched> {
    let matched = match mode {
        Value::String("replace") => Matched::Replace,
        Value::String("keepExisting") => Matched::Keep,
        Value::String("merge") | Value::Missing => Matched::Merge,
        Value::String("fail") => Matched::Fail,
        Value::String(other) => fail!(
            code::BAD_VALUE,
            "Enumeration value '{other}' for field 'whenMatched' is not a valid value."
        ),
        Value::Array(stages) => {
            let variables = variables.unwrap_or(Doc::EMPTY);
            if variables.get("new").or("$$ROOT".into()).as_str() != Some("$$ROOT") {
                fail!(
                    51273,
                    "'let' may not define a value for the reserved 'new' variable other than '$$ROOT'"
                );
            }
            let bindings = Bindings::parse(variables, context)?;
            let mut declared = bindings.define(None, context);
            declared.variables.define("new", None);
            Pipeline::for_update(stages, &declared)?;
            return Ok(Matched::Pipeline(stages.to_owned(), bindings));
        }
        _ => fail!(
            51191,
            "$merge 'whenMatched' field must be either a string or an array, but found {}",
            mode.type_name()
        ),
    };
    if variables.is_some() {
        fail!(51199, "Cannot use 'let' variables with 'whenMatched: {mode}' mode");
    }
    Ok(matched)
}
