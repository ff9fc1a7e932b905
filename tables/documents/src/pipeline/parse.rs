//! Reads a pipeline's stages, and checks that each may stand where it does.

use std::sync::Arc;

use super::window::Windows;
use super::{
    GeoNear, Kind, Pipeline, Reshape, Stage, Step, bucket, facet, graph, group, lookup, output,
    unwind,
};
use crate::expression::{Expr, MetaField};
use crate::filter::Allowed;
use crate::{
    Context, Doc, Document, Filter, Projection, Result, Sort, SortBy, Value, code, doc, fail,
};

const MAX_STAGES: usize = 1000;
const MAX_NESTING: usize = 20;

/// Stages that MongoDB has and that are not built here.
const UNSUPPORTED: &str = "$densify $search $searchMeta $vectorSearch \
    $rankFusion $scoreFusion $score $planCacheStats $querySettings $queryStats $listSearchIndexes \
    $listSampledQueries $listClusterCatalog $shardedDataDistribution $changeStreamSplitLargeEvent";
/// Stages that make rows from the server's own state, which the caller runs.
const SOURCES: &str =
    "$collStats $indexStats $currentOp $changeStream $listSessions $listLocalSessions";

/// What a pipeline is inside of.
#[derive(Clone, Copy)]
pub(super) struct Place {
    owner: &'static str,
    depth: usize,
    is_in_facet: bool,
    /// The stages of the pipelines around it, which add to the depth of the stack.
    outer_stages: usize,
}

impl Place {
    pub const TOP: Place = Place { owner: "", depth: 0, is_in_facet: false, outer_stages: 0 };
    pub const UPDATE: Place = Place { owner: "an update", ..Place::TOP };

    pub fn inside(self, owner: &'static str) -> Place {
        Place {
            owner,
            depth: self.depth + 1,
            is_in_facet: self.is_in_facet || owner == "$facet",
            ..self
        }
    }

    fn check(self, name: &str, is_first: bool, is_last: bool) -> Result<()> {
        let is_source = SOURCES.split(' ').any(|source| source == name);
        let writes = matches!(name, "$out" | "$merge");
        let code = match self.owner {
            "an update"
                if !matches!(
                    name,
                    "$addFields" | "$set" | "$project" | "$unset" | "$replaceRoot" | "$replaceWith"
                ) =>
            {
                code::INVALID_OPTIONS
            }

            "$lookup" if writes => 51047,
            "$unionWith" if writes => 31441,
            _ if self.is_in_facet && (writes || is_source || name == "$facet") => 40600,
            "$facet" if matches!(name, "$geoNear" | "$documents") => 40600,
            _ if writes && !is_last => {
                fail!(40601, "{name} can only be the final stage in the pipeline")
            }
            _ if name == "$geoNear" && !is_first => {
                fail!(40603, "$geoNear was not the first stage in the pipeline")
            }
            _ if !is_first && (is_source || name == "$documents") => {
                fail!(40602, "{name} is only valid as the first stage in a pipeline")
            }
            _ if is_source => 40602,
            _ => return Ok(()),
        };
        fail!(
            code,
            "{name} is not allowed to be used within {}",
            if self.depth == 0 { "this pipeline" } else { self.owner }
        )
    }
}

pub(super) fn pipeline(stages: Doc, context: &Context, mut place: Place) -> Result<Pipeline> {
    let count = stages.count();
    place.outer_stages += count;
    if count > MAX_STAGES || place.outer_stages > 2 * MAX_STAGES {
        fail!(7749501, "Pipeline length must be no longer than {MAX_STAGES} stages");
    }
    if place.depth > MAX_NESTING {
        fail!(
            code::MAX_SUB_PIPELINE_DEPTH_EXCEEDED,
            "Maximum number of nested sub-pipelines exceeded. Limit is {MAX_NESTING}"
        );
    }
    let mut steps = Vec::new();
    for (index, source) in stages.values().enumerate() {
        let Value::Document(source) = source else {
            fail!(code::TYPE_MISMATCH, "Each element of the 'pipeline' array must be an object")
        };
        let Some((name, spec)) = source.first().filter(|_| source.count() == 1) else {
            fail!(40323, "A pipeline stage specification object must contain exactly one field.");
        };
        let placement = place.check(name, index == 0, index + 1 == count);
        let (kind, then) = match stage(name, spec, context, place) {
            Err(error) if error.code() == 40324 && SOURCES.contains(name) => {
                return Err(placement.err().unwrap_or(error));
            }
            parsed => parsed?,
        };
        placement?;
        if index > 0 && matches!(&kind, Kind::Match(filter) if filter.text().is_some()) {
            fail!(17313, "$match with $text is only allowed as the first pipeline stage");
        }
        steps.push(Step { source: source.to_owned(), kind });
        steps.extend(then.map(|kind| Step { source: Document::default(), kind }));
    }
    if place.owner != "$facet" {
        check_metadata(&steps)?;
    }
    Ok(Pipeline { steps: steps.into(), context: context.clone() })
}

/// A score or a distance exists only if the first stage makes it.
fn check_metadata(steps: &[Step]) -> Result<()> {
    let first = steps.first().map(|step| &step.kind);
    let has_score = matches!(first, Some(Kind::Match(filter)) if filter.text().is_some());
    let has_distance = matches!(first, Some(Kind::Near(_)));
    let needs = [
        (MetaField::TextScore, SortBy::TextScore, has_score),
        (MetaField::Distance, SortBy::Distance, has_distance),
        (MetaField::Location, SortBy::Distance, has_distance),
    ];
    for (field, by, _) in needs.into_iter().filter(|need| !need.2) {
        let reads = |step: &Step| match &step.kind {
            Kind::Sort(sort) => sort.keys().iter().any(|key| key.by == by),
            Kind::Reshape(reshape) => reshape.reads(field),
            _ => false,
        };
        if steps.iter().any(reads) {
            fail!(40218, "query requires {field:?} metadata, but it is not available");
        }
    }
    Ok(())
}

fn other(stage: impl Stage + 'static) -> Kind {
    Kind::Other(Arc::new(stage))
}

/// Some stages are short for a group and then a sort.
fn stage(name: &str, spec: Value, context: &Context, place: Place) -> Result<(Kind, Option<Kind>)> {
    let object = |code| match spec {
        Value::Document(spec) => Ok(spec),
        _ => fail!(
            code,
            "the {name} stage specification must be an object, but found {}",
            spec.type_name()
        ),
    };
    let count = |code| match spec.exact_i64().and_then(|count| u64::try_from(count).ok()) {
        Some(count) => Ok(count),
        None => fail!(
            code,
            "invalid argument to {name} stage: Expected a non-negative integer, but found {spec}"
        ),
    };
    let sorted = |group, order: Document| {
        Ok((other(group), Some(Kind::Sort(Sort::parse(order.as_doc(), context)?))))
    };
    let kind = match name {
        "$match" => Kind::Match(Filter::parse_allowing(
            object(15959)?,
            context,
            Allowed { near: false, ..Allowed::ALL },
        )?),
        "$sort" => Kind::Sort(Sort::parse(object(15973)?, context)?),
        "$skip" => Kind::Skip(count(5107200)?),
        "$limit" if count(5107201)? == 0 => fail!(15958, "the limit must be positive"),
        "$limit" => Kind::Limit(count(5107201)?),
        "$sample" => {
            let random =
                Sort::parse(doc! { "at": &doc! { "$meta": "randVal" } }.as_doc(), context)?;
            return Ok((Kind::Sort(random), Some(Kind::Limit(sample_size(object(28745)?)?))));
        }
        "$project" => {
            Kind::Reshape(Reshape::Project(Projection::project(object(15969)?, context)?))
        }
        "$addFields" | "$set" => {
            Kind::Reshape(Reshape::Project(Projection::add_fields(object(40272)?, context)?))
        }
        "$unset" => Kind::Reshape(Reshape::unset(spec, context)?),
        "$replaceRoot" => Kind::Reshape(Reshape::replace_root(object(40229)?, context)?),
        "$replaceWith" => Kind::Reshape(Reshape::Replace(Arc::new(Expr::parse(spec, context)?))),
        "$redact" => Kind::Reshape(Reshape::redact(spec, context)?),
        "$unwind" => other(unwind::Unwind::parse(spec)?),
        "$group" => other(group::Group::parse(object(15947)?, context)?),
        "$count" => other(group::Count::parse(spec)?),
        "$sortByCount" => return sorted(bucket::by_count(spec, context)?, doc! { "count": -1 }),
        "$bucket" => {
            return sorted(bucket::by_boundaries(object(40201)?, context)?, doc! { "_id": 1 });
        }
        "$bucketAuto" => other(bucket::Automatic::parse(object(40240)?, context)?),
        "$setWindowFields" => other(Windows::parse(object(code::FAILED_TO_PARSE)?, context)?),
        "$fill" => other(Windows::fill(object(code::FAILED_TO_PARSE)?, context)?),
        "$facet" => other(facet::Facet::parse(object(40169)?, context, place)?),
        "$lookup" => other(lookup::Lookup::parse(object(code::FAILED_TO_PARSE)?, context, place)?),
        "$graphLookup" => {
            other(graph::GraphLookup::parse(object(code::FAILED_TO_PARSE)?, context)?)
        }
        "$unionWith" => other(facet::Union::parse(spec, context, place)?),
        "$geoNear" => Kind::Near(GeoNear::parse(spec, context)?),
        "$documents" => Kind::Documents(Expr::parse(spec, context)?),
        "$out" => other(output::Out::parse(spec)?),
        "$merge" => other(output::Merge::parse(spec, context)?),
        _ if UNSUPPORTED.split(' ').any(|known| known == name) => {
            fail!(40324, "The pipeline stage '{name}' is not supported")
        }
        _ => fail!(40324, "Unrecognized pipeline stage name: '{name}'"),
    };
    Ok((kind, None))
}

fn sample_size(spec: Doc) -> Result<u64> {
    let mut size = None;
    for (name, value) in spec.iter() {
        size = match (name, value.truncated_i64()) {
            ("size", Some(size @ 1..)) => Some(size as u64),
            ("size", Some(_)) => {
                fail!(28747, "size argument to $sample must be a positive integer")
            }
            ("size", None) => fail!(28746, "size argument to $sample must be a number"),
            _ => fail!(28748, "unrecognized option to $sample: {name}"),
        };
    }
    size.ok_or_else(|| crate::Error::new(28749, "$sample stage must specify a size"))
}
