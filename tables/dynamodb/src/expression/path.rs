//! Paths into an item, alone and in sets.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Result, invalid};
use crate::value::{Item, ItemBuf, Kind, MAX_NESTING, Value, close_value, put_bytes};

pub type Name = Arc<str>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub attribute: Name,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Member(Name),
    Element(usize),
}

impl Path {
    pub fn top_level(attribute: &str) -> Path {
        Path { attribute: attribute.into(), steps: Vec::new() }
    }

    pub fn new(attribute: Name, steps: Vec<Step>) -> Result<Path> {
        let levels = steps.len() + 1;
        if levels > MAX_NESTING {
            return Err(invalid!(
                "The document path has too many nesting levels; nesting levels: {levels}"
            ));
        }
        Ok(Path { attribute, steps })
    }

    pub fn find<'a>(&self, item: Item<'a>) -> Option<Value<'a>> {
        self.steps.iter().try_fold(item.get(&self.attribute)?, |value, step| match step {
            Step::Member(name) => value.member(name),
            Step::Element(index) if value.kind == Kind::L => value.elements().nth(*index),
            Step::Element(_) => None,
        })
    }

    /// Why this path and a later one cannot be in one expression.
    fn clash_with(&self, later: &Path) -> Option<Error> {
        if self.attribute != later.attribute {
            return None;
        }
        let verb = match self.steps.iter().zip(&later.steps).find(|(a, b)| a != b) {
            None => "overlap",
            Some((Step::Member(_), Step::Element(_)) | (Step::Element(_), Step::Member(_))) => {
                "conflict"
            }
            Some(_) => return None,
        };
        Some(invalid!(
            "Two document paths {verb} with each other; must remove or rewrite one of these \
             paths; path one: {self}, path two: {later}"
        ))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{}", self.attribute)?;
        for step in &self.steps {
            match step {
                Step::Member(name) => write!(f, ", {name}")?,
                Step::Element(index) => write!(f, ", [{index}]")?,
            }
        }
        f.write_str("]")
    }
}

/// Paths that do not overlap, each with a `T`, in the order of the stored form. One pass over an
/// item therefore serves them all.
#[derive(Debug)]
pub struct PathTree<T> {
    pub(super) attributes: BTreeMap<Name, Branch<T>>,
    paths: Vec<Path>,
}

#[derive(Debug)]
pub(super) enum Branch<T> {
    Leaf(T),
    Members(BTreeMap<Name, Branch<T>>),
    Elements(BTreeMap<usize, Branch<T>>),
}

pub type Projection = PathTree<()>;

impl<T> Default for PathTree<T> {
    fn default() -> Self {
        PathTree { attributes: BTreeMap::new(), paths: Vec::new() }
    }
}

impl<T> PathTree<T> {
    pub fn paths(&self) -> &[Path] {
        &self.paths
    }

    pub fn insert(&mut self, path: Path, leaf: T) -> Result<()> {
        if graft(&mut self.attributes, &path.attribute, &path.steps, leaf) {
            self.paths.push(path);
            return Ok(());
        }
        let clash = self.paths.iter().find_map(|earlier| earlier.clash_with(&path));
        Err(clash.expect("only an earlier path can be in the way"))
    }

    /// The parts of `item` at these paths.
    pub fn project(&self, item: Item) -> ItemBuf {
        self.project_where(item, &|_| true)
    }

    pub(super) fn project_where(&self, item: Item, wanted: &dyn Fn(&T) -> bool) -> ItemBuf {
        let mut body = Vec::new();
        select_members(&self.attributes, item.as_map(), wanted, &mut body);
        ItemBuf::from_map(Value { kind: Kind::M, body: &body })
    }
}

/// Adds a leaf, unless another path is in its way.
fn graft<K: Ord + Clone, T>(
    children: &mut BTreeMap<K, Branch<T>>,
    key: &K,
    steps: &[Step],
    leaf: T,
) -> bool {
    match (children.get_mut(key), steps) {
        (None, _) => {
            let wrap = |inner, step: &Step| match step {
                Step::Member(name) => Branch::Members([(name.clone(), inner)].into()),
                Step::Element(index) => Branch::Elements([(*index, inner)].into()),
            };
            children.insert(key.clone(), steps.iter().rfold(Branch::Leaf(leaf), wrap));
            true
        }
        (Some(Branch::Members(inner)), [Step::Member(name), rest @ ..]) => {
            graft(inner, name, rest, leaf)
        }
        (Some(Branch::Elements(inner)), [Step::Element(index), rest @ ..]) => {
            graft(inner, index, rest, leaf)
        }
        _ => false,
    }
}

fn select_members<T>(
    branches: &BTreeMap<Name, Branch<T>>,
    map: Value,
    wanted: &dyn Fn(&T) -> bool,
    out: &mut Vec<u8>,
) {
    for (name, value) in map.members() {
        let Some(branch) = str::from_utf8(name).ok().and_then(|name| branches.get(name)) else {
            continue;
        };
        let start = out.len();
        put_bytes(name, out);
        if !select(branch, value, wanted, out) {
            out.truncate(start);
        }
    }
}

/// Appends what `branch` selects of `value`, and says whether that is anything.
fn select<T>(
    branch: &Branch<T>,
    value: Value,
    wanted: &dyn Fn(&T) -> bool,
    out: &mut Vec<u8>,
) -> bool {
    let start = out.len();
    match branch {
        Branch::Leaf(leaf) if wanted(leaf) => {
            value.write(out);
            return true;
        }
        Branch::Members(branches) => select_members(branches, value, wanted, out),
        Branch::Elements(branches) if value.kind == Kind::L => {
            for (index, element) in value.elements().enumerate() {
                if let Some(branch) = branches.get(&index) {
                    select(branch, element, wanted, out);
                }
            }
        }
        _ => {}
    }
    let found = out.len() > start;
    if found {
        close_value(value.kind, start, out);
    }
    found
}
