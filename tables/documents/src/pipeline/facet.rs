//! `$facet` and `$unionWith`, which each run whole pipelines once.

use std::sync::Arc;

use super::lookup::Foreign;
use super::parse::{self, Place};
use super::{Pipeline, Session, Stage, deferred};
use crate::expression::push_checked;
use crate::limits::{check_size, intermediate};
use crate::options::Options;
use crate::path::check_field_name;
use crate::sort::Spool;
use crate::{Builder, Context, Doc, Result, Rows, Value, code, doc, fail};

pub(super) struct Facet(Vec<(String, Pipeline)>);

impl Facet {
    pub fn parse(spec: Doc, context: &Context, place: Place) -> Result<Facet> {
        if spec.is_empty() {
            fail!(40169, "the $facet specification must be a non-empty object");
        }
        let facets = spec.iter().map(|(name, stages)| {
            check_field_name(name)?;
            let Value::Array(stages) = stages else { fail!(40170, "arguments to $facet must be arrays, {name} is type {}", stages.type_name()) };
            if stages.values().any(|stage| stage.as_document().is_none()) {
                fail!(40171, "elements of arrays in $facet spec must be non-empty objects, but {name} has another");
            }
            Ok((name.into(), parse::pipeline(stages, context, place.inside("$facet"))?))
        });
        facets.collect::<Result<_>>().map(Facet)
    }
}

impl Stage for Facet {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let session = session.clone();
        Ok(deferred(move || {
            let (spool, mut out) = (Spool::fill(input, &session.context)?, Builder::new());
            for (name, pipeline) in &self.0 {
                let mut rows = pipeline.run_on(
                    spool.rows(),
                    &session.namespace,
                    session.collections.clone(),
                )?;
                out.array(name, |out| {
                    rows.try_for_each(|row| push_checked(out, (&row?.document).into()))
                })?;
                check_size(out.len())?;
            }
            Ok(Box::new(std::iter::once(intermediate(out.finish()).map(Into::into))))
        }))
    }
}

pub(super) struct Union(Foreign, Pipeline);

impl Union {
    pub fn parse(spec: Value, context: &Context, place: Place) -> Result<Union> {
        let short = doc! { "coll": spec };
        let spec = match spec {
            Value::String(_) => short.as_doc(),
            Value::Document(spec) => spec,
            _ => fail!(
                code::FAILED_TO_PARSE,
                "the $unionWith stage specification must be an object or string, but found {}",
                spec.type_name()
            ),
        };
        let options = Options::new("$unionWith", spec, "coll pipeline")?;
        let pipeline = parse::pipeline(
            options.array("pipeline")?.unwrap_or(Doc::EMPTY),
            context,
            place.inside("$unionWith"),
        )?;
        Ok(Union(Foreign::parse(options.string("coll")?.into(), &pipeline)?, pipeline))
    }
}

impl Stage for Union {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let foreign = self.0.session(session);
        Ok(Box::new(
            input.chain(deferred(move || self.1.run(&foreign.namespace, foreign.collections))),
        ))
    }
}
