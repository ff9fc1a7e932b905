//! Query and Scan.

use store::key::{Direction, KeyBuf, Range};

use crate::access::{Read, Shape, Source};
use crate::api::Call;
use crate::error::{Result, invalid, invalid_parameter};
use crate::expression::{Condition, Expressions, KeyCondition, KeyTest, Projection};
use crate::json::Object;
use crate::request::constraints::{Rule::*, *};
use crate::request::{self, legacy};
use crate::schema::{KeySchema, Projected};
use crate::value::{Item, ItemBuf, Value};

const CONDITIONS: &[Rule] =
    &[EachValue(&[Fields(&[("ComparisonOperator", &[Required, COMPARISON])])])];
const SELECT: Field = (
    "Select",
    &[OneOf(&["SPECIFIC_ATTRIBUTES", "COUNT", "ALL_ATTRIBUTES", "ALL_PROJECTED_ATTRIBUTES"])],
);
const BOTH: [Field; 5] =
    [CAPACITY, ATTRIBUTES_TO_GET, SELECT, ("IndexName", NAME), CONDITIONAL_OPERATOR];
const QUERY: [Field; 2] = [("QueryFilter", CONDITIONS), ("KeyConditions", CONDITIONS)];
const SCAN: [Field; 4] = [
    ("ScanFilter", CONDITIONS),
    ("TotalSegments", &[AtLeast(1), AtMost(1_000_000)]),
    ("Segment", &[AtLeast(0), AtMost(999_999)]),
    ("Limit", &[AtLeast(1)]),
];

pub fn query(call: &mut Call) -> Result<()> {
    let request = call.request;
    let name = request::table_name(request)?;
    check(request, BOTH.iter().chain(&QUERY))?;
    if request.integer("Limit")?.is_some_and(|limit| limit < 1) {
        return Err(violated("", "Limit", AtLeast(1)));
    }
    let listed_keys = request.object("KeyConditions")?;
    let has_key_expression = request.has("KeyConditionExpression");
    // `KeyConditions` alone may be mixed with expressions, but for its own successor.
    let old_style = ["AttributesToGet", "QueryFilter", "ConditionalOperator", "KeyConditions"];
    request::check_style(
        request,
        &["ProjectionExpression", "FilterExpression", "KeyConditionExpression"],
        &old_style[..if has_key_expression { 4 } else { 3 }],
    )?;
    if listed_keys.is_none() && !has_key_expression {
        return Err(invalid!(
            "Either the KeyConditions or KeyConditionExpression parameter must be specified in \
             the request."
        ));
    }
    let mut expressions = Expressions::of(request)?;
    let key_expression = expressions.condition("KeyConditionExpression")?;
    let selection = Selection::read(request, expressions, "QueryFilter")?;
    let conditions = match key_expression {
        Some(expression) => KeyCondition::split(expression)?,
        None => legacy::key_conditions(listed_keys.unwrap_or_default())?,
    };

    let table = call.api.table(name)?;
    let source = Source::new(&table, request.text("IndexName")?, request::is_consistent(request)?)?;
    let (hash, sort_test) = match_key(source.key(), &conditions)?;
    let forward = request.flag("ScanIndexForward")?.unwrap_or(true);
    let direction = if forward { Direction::Forward } else { Direction::Backward };
    let partition = KeyBuf::partition(hash.body);
    let mut range = KeySchema::range_of(&partition, sort_test);
    if let Some(start) = &selection.start {
        range = range.resume(&source.position(start.as_item())?, direction);
        check_start(source.key(), start.as_item(), hash, sort_test)?;
    }
    selection.check_filter_spares(source.key(), request)?;
    respond(call, selection.into_read(request, source, (range, partition), direction)?)
}

pub fn scan(call: &mut Call) -> Result<()> {
    let request = call.request;
    let name = request::table_name(request)?;
    check(request, BOTH.iter().chain(&SCAN))?;
    request::check_style(
        request,
        &["ProjectionExpression", "FilterExpression"],
        &["AttributesToGet", "ScanFilter", "ConditionalOperator"],
    )?;
    let (segment, segments) = segment(request)?;
    let selection = Selection::read(request, Expressions::of(request)?, "ScanFilter")?;

    let table = call.api.table(name)?;
    let source = Source::new(&table, request.text("IndexName")?, request::is_consistent(request)?)?;
    let mut range = Range::segment(segment as u32, segments as u32);
    if let Some(start) = &selection.start {
        let position = source.position(start.as_item())?;
        if !range.contains(&position) {
            return Err(invalid!(
                "The provided starting key is invalid: Invalid ExclusiveStartKey. Please use \
                 ExclusiveStartKey with correct Segment. TotalSegments: {segments} \
                 Segment: {segment}"
            ));
        }
        range = range.after(&position);
    }
    respond(call, selection.into_read(request, source, (range, KeyBuf::new()), Direction::Forward)?)
}

fn respond(call: &mut Call, read: Read) -> Result<()> {
    let page = read.run(call)?;
    call.out.key("Count").count(page.count);
    call.out.key("ScannedCount").count(page.scanned);
    if let Some(last) = &page.last {
        call.out.key("LastEvaluatedKey").item(last.as_item());
    }
    call.meter.report_one(&mut call.out);
    Ok(())
}

fn segment(request: Object) -> Result<(i64, i64)> {
    let absent = "parameter is required but was not present in the request when";
    match (request.integer("Segment")?, request.integer("TotalSegments")?) {
        (None, None) => Ok((0, 1)),
        (Some(_), None) => Err(invalid!("The TotalSegments {absent} Segment parameter is present")),
        (None, Some(_)) => Err(invalid!("The Segment {absent} parameter TotalSegments is present")),
        (Some(segment), Some(total)) if segment >= total => Err(invalid!(
            "The Segment parameter is zero-based and must be less than parameter TotalSegments: \
             Segment: {segment} is not less than TotalSegments: {total}"
        )),
        (Some(segment), Some(total)) => Ok((segment, total)),
    }
}

/// The value that the conditions give the hash key, and their test of the range key.
fn match_key<'a>(
    key: &KeySchema,
    conditions: &'a [KeyCondition],
) -> Result<(Value<'a>, Option<&'a KeyTest>)> {
    let unsupported = || invalid!("Query key condition not supported");
    let mut tests = [None; 2];
    for ((attribute, limit), slot) in key.with_limits().take(conditions.len()).zip(&mut tests) {
        let name = attribute.name.as_str();
        let Some(KeyCondition { test, .. }) = conditions.iter().find(|it| *it.attribute == *name)
        else {
            return Err(invalid!("Query condition missed key schema element: {name}"));
        };
        test.operands().try_for_each(|operand| attribute.check_operand(operand.value(), limit))?;
        *slot = Some(test);
    }
    if conditions.len() > key.attributes().count() {
        return Err(unsupported());
    }
    Ok((tests[0].and_then(KeyTest::exact).ok_or_else(unsupported)?.value(), tests[1]))
}

fn check_start(key: &KeySchema, start: Item, hash: Value, test: Option<&KeyTest>) -> Result<()> {
    let sort = key.range.as_ref().and_then(|range| start.get(&range.name));
    if test.zip(sort).is_some_and(|(test, sort)| !test.accepts(sort)) {
        return Err(invalid!("The provided starting key does not match the range key predicate"));
    }
    if start.get(&key.hash.name) != Some(hash) {
        return Err(invalid!(
            "The provided starting key is outside query boundaries based on provided conditions"
        ));
    }
    Ok(())
}

/// The parameters that the two operations share.
struct Selection<'a> {
    select: Option<&'a str>,
    filter: Option<Condition>,
    projection: Option<Projection>,
    start: Option<ItemBuf>,
}

impl<'a> Selection<'a> {
    fn read(request: Object<'a>, mut expressions: Expressions, old_filter: &str) -> Result<Self> {
        let start = request.object("ExclusiveStartKey")?.map(ItemBuf::decode).transpose();
        let start = start.map_err(|error| {
            error.reworded(|why| format!("The provided starting key is invalid: {why}"))
        })?;
        let filter = match expressions.condition("FilterExpression")? {
            None => legacy::filter(request, old_filter)?,
            given => given,
        };
        let projection = request::projection(request, &mut expressions)?;
        expressions.finish()?;
        let select = request.text("Select")?;
        match (select, &projection) {
            (Some("SPECIFIC_ATTRIBUTES"), None) => Err(invalid!(
                "Must specify the AttributesToGet or ProjectionExpression when choosing to get \
                 SPECIFIC_ATTRIBUTES"
            )),
            (Some(other), Some(_)) if other != "SPECIFIC_ATTRIBUTES" => {
                let listed = request.has("AttributesToGet");
                let parameter = if listed { "AttributesToGet" } else { "ProjectionExpression" };
                let other = if other == "COUNT" { "only the Count" } else { other };
                Err(invalid!("Cannot specify the {parameter} when choosing to get {other}"))
            }
            (Some("ALL_PROJECTED_ATTRIBUTES"), _) if !request.has("IndexName") => Err(invalid!(
                "ALL_PROJECTED_ATTRIBUTES can be used only when Querying using an IndexName"
            )),
            _ => Ok(Selection { select, filter, projection, start }),
        }
    }

    /// A query's key belongs in its key condition.
    fn check_filter_spares(&self, key: &KeySchema, request: Object) -> Result<()> {
        let Some(filter) = &self.filter else { return Ok(()) };
        let paths = filter.paths();
        let is_filtered = |name: &str| paths.iter().any(|path| *path.attribute == *name);
        let Some(attribute) = key.attributes().find(|it| is_filtered(&it.name)) else {
            return Ok(());
        };
        let parameter =
            if request.has("QueryFilter") { "QueryFilter" } else { "Filter Expression" };
        Err(invalid!(
            "{parameter} can only contain non-primary key attributes: Primary key attribute: {}",
            attribute.name
        ))
    }

    fn into_read<'t>(
        self,
        request: Object,
        source: Source<'t>,
        range: (Range, KeyBuf),
        direction: Direction,
    ) -> Result<Read<'t>> {
        let shape = Shape::of(self.projection);
        let filtered = self.filter.as_ref().map(Condition::paths).unwrap_or_default();
        source.table.schema().check_paths(shape.paths().iter().chain(filtered))?;
        let partial = source.index.filter(|index| index.projected != Projected::All);
        let wants_all = self.select == Some("ALL_ATTRIBUTES");
        if let Some(index) = partial.filter(|index| wants_all && !index.local) {
            return Err(invalid_parameter!(
                "Select type ALL_ATTRIBUTES is not supported for global secondary index {} because \
                 its projection type is not ALL",
                index.name
            ));
        }
        Ok(Read {
            fetch: source.needs_table_for(&shape)? || (wants_all && partial.is_some()),
            shape: (self.select != Some("COUNT")).then_some(shape),
            limit: request.integer("Limit")?,
            filter: self.filter,
            ranges: vec![range],
            source,
            direction,
        })
    }
}
