use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use documents::{Collections, Context, Doc, Document, Error, Filter, Namespace, Path, Pipeline};
use documents::{Query, Result, Row, Rows, code, doc, geo};

use crate::{code_of, json};

const EVENTS: i32 = 600;

/// Every collection holds the same events, and none can be written.
#[derive(Default)]
struct Events {
    queries: AtomicUsize,
    rows_read: Arc<AtomicUsize>,
}

impl Collections for Events {
    fn find(&self, _: &Namespace, query: Query) -> Result<Rows> {
        self.queries.fetch_add(1, Relaxed);
        let rows_read = self.rows_read.clone();
        Ok(query.apply(Box::new((0..EVENTS).map(move |id| {
            rows_read.fetch_add(1, Relaxed);
            Ok(Row::from(doc! { "_id": id, "campaign": id * 7 % 50, "kind": id % 3 }))
        }))))
    }

    fn near(&self, _: &Namespace, _: Option<&Path>, _: &geo::Near, _: Filter) -> Result<Rows> {
        Err(Error::new(code::INDEX_NOT_FOUND, "no index"))
    }

    fn is_indexed(&self, _: &Namespace, path: &Path) -> bool {
        path.as_str() == "_id"
    }

    fn replace_all(&self, _: &Namespace, _: Option<Doc>, _: Rows) -> Result<()> {
        Err(Error::new(code::UNAUTHORIZED, "read only"))
    }

    fn is_unique(&self, _: &Namespace, _: &[Path]) -> Result<bool> {
        Ok(false)
    }

    fn modify(
        &self,
        _: &Namespace,
        _: &Filter,
        _: &mut dyn FnMut(Option<Doc>) -> Result<Option<Document>>,
    ) -> Result<()> {
        Err(Error::new(code::UNAUTHORIZED, "read only"))
    }
}

fn run_on(events: &Arc<Events>, stages: &str, context: &Context) -> Result<Vec<Document>> {
    let rows = Pipeline::parse(json(stages).as_doc(), context)?
        .run(&Namespace::default(), events.clone())?;
    rows.map(|row| Ok(row?.document)).collect()
}

fn run(stages: &str, context: &Context) -> Result<Vec<Document>> {
    run_on(&Arc::default(), stages, context)
}

#[test]
fn spilling_changes_no_result_and_needs_permission() {
    let dir = tempfile::tempdir().unwrap();
    let cramped = Context { memory_limit: 4000, ..Context::default() };
    let spilling = Context { spill_dir: Some(dir.path().into()), ..cramped.clone() };
    for stages in [
        "[{'$sort': {'campaign': -1}}]",
        "[{'$sort': {'kind': 1}}, {'$skip': 250}, {'$limit': 5}]",
        "[{'$group': {'_id': '$campaign', 'ids': {'$push': '$_id'}, 'last': {'$last': '$kind'}}}, {'$sort': {'_id': 1}}]",
        "[{'$facet': {'count': [{'$count': 'n'}], 'last': [{'$skip': 590}]}}]",
        "[{'$bucketAuto': {'groupBy': '$campaign', 'buckets': 4}}]",
    ] {
        assert_eq!(
            run(stages, &spilling).unwrap(),
            run(stages, &Context::default()).unwrap(),
            "{stages}"
        );
        assert_eq!(
            code_of(run(stages, &cramped)),
            code::QUERY_EXCEEDED_MEMORY_LIMIT_NO_DISK_USE_ALLOWED
        );
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_sort_with_a_limit_keeps_only_the_best() {
    let cramped = Context { memory_limit: 4000, ..Context::default() };
    let best = run(
        "[{'$set': {'x': 1}}, {'$sort': {'_id': -1}}, {'$project': {'_id': 1}}, {'$limit': 2}]",
        &cramped,
    );
    assert_eq!(best.unwrap(), [doc! { "_id": EVENTS - 1 }, doc! { "_id": EVENTS - 2 }]);
}

#[test]
fn rows_stream() {
    let events = Arc::default();
    run_on(
        &events,
        "[{'$set': {'x': [1, 2]}}, {'$unwind': '$x'}, {'$limit': 4}]",
        &Context::default(),
    )
    .unwrap();
    assert_eq!(events.rows_read.load(Relaxed), 2);
}

#[test]
fn leading_stages_go_to_the_collection() {
    let stages = json(
        "[{'$match': {'a': 1}}, {'$sort': {'b': 1}}, {'$match': {'c': 1}}, {'$skip': 2}, {'$limit': 3}]",
    );
    let query = Pipeline::parse(stages.as_doc(), &Context::default()).unwrap().query();
    assert_eq!(query.filter.source(), json("{'$and': [{'a': 1}, {'c': 1}]}").as_doc());
    assert_eq!((query.sort.unwrap().keys().len(), query.limit), (1, Some(5)));
}

#[test]
fn a_join_scans_once_or_probes_once_for_each_value() {
    for (foreign, queries) in [("campaign", 1), ("_id", 3)] {
        let stages = format!(
            "[{{'$lookup': {{'from': 'other', 'localField': 'kind', 'foreignField': '{foreign}', 'as': 'x'}}}}]"
        );
        let events = Arc::default();
        let joined = run_on(&events, &stages, &Context::default()).unwrap();
        assert_eq!(events.queries.load(Relaxed), 1 + queries);
        assert_eq!(
            run(&stages, &Context { memory_limit: 4000, ..Context::default() }).unwrap(),
            joined
        );
    }
}

#[test]
fn long_work_can_be_interrupted() {
    let expired = || Err(Error::new(code::MAX_TIME_MS_EXPIRED, "too late"));
    let context = Context { interrupt: Some(Arc::new(expired)), ..Context::default() };
    for stages in [
        "[{'$sort': {'kind': 1}}]",
        "[{'$group': {'_id': null}}]",
        "[{'$limit': 1}, {'$set': {'x': {'$map': {'input': {'$range': ['$_id', 999]}, 'in': 1}}}}]",
    ] {
        assert_eq!(code_of(run(stages, &context)), code::MAX_TIME_MS_EXPIRED);
    }
}

#[test]
fn the_longest_pipeline_fits_a_small_stack() {
    for stage in ["{'$group': {'_id': '$_id'}}", "{'$set': {'a': 1}}", "{'$sort': {'a': 1}}"] {
        let stages = |count| format!("[{{'$limit': 1}}, {}]", vec![stage; count].join(","));
        assert_eq!(run(&stages(999), &Context::default()).unwrap().len(), 1);
        assert_eq!(code_of(run(&stages(1000), &Context::default())), 7749501);
    }
}
