//! The paths of an update's operators, merged into one tree, where conflicts show.

use std::collections::BTreeMap;

use super::Action;
use crate::code::{self, BAD_VALUE, FAILED_TO_PARSE};
use crate::filter::{Allowed, Node};
use crate::{Context, Doc, Filter, MAX_DEPTH, Part, Path, Result, Value, fail};

#[derive(Default)]
pub(super) struct Tree {
    pub root: Branch,
    pub array_filters: BTreeMap<String, Filter>,
    pub has_positional: bool,
}

/// Either an action, or children.
#[derive(Default)]
pub(super) struct Branch {
    pub action: Option<Action>,
    pub children: BTreeMap<Step, Branch>,
}

/// In the order in which new fields are added: numbers by value, and then names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Index(usize),
    Name(Box<str>),
    /// `$`
    Matched,
    /// `$[identifier]`, or with none `$[]`.
    Each(Box<str>),
}

impl Step {
    fn new(part: &Part) -> Step {
        match part.name.strip_prefix("$[").and_then(|rest| rest.strip_suffix(']')) {
            Some(identifier) => Step::Each(identifier.into()),
            None if *part.name == *"$" => Step::Matched,
            None => part.index.map_or_else(|| Step::Name(part.name.clone()), Step::Index),
        }
    }

    pub fn is_positional(&self) -> bool {
        matches!(self, Step::Matched | Step::Each(_))
    }
}

impl Tree {
    pub fn parse(operators: Doc, array_filters: Doc, context: &Context) -> Result<Tree> {
        let mut tree = Tree::default();
        array_filters.values().try_for_each(|filter| tree.add_array_filter(filter, context))?;
        for (operator, fields) in operators.iter() {
            if !Action::OPERATORS.contains(&operator) {
                fail!(
                    FAILED_TO_PARSE,
                    "Unknown modifier: {operator}. Expected a valid update modifier or pipeline-style update specified as an array"
                );
            }
            let Value::Document(fields) = fields else {
                fail!(
                    FAILED_TO_PARSE,
                    "Modifiers operate on fields but we found type {} instead. For example: {{$mod: {{<field>: ...}}}} not {{{operator}: {fields}}}",
                    fields.type_name()
                );
            };
            for (path, operand) in fields.iter() {
                steps(path)?;
                if operator == "$rename" {
                    tree.add_rename(path, operand)?;
                } else {
                    tree.insert(path, Action::parse(operator, operand, context)?)?;
                }
            }
        }
        let is_used =
            |identifier: &&String| tree.root.has_step(&Step::Each(identifier.as_str().into()));
        if let Some(unused) = tree.array_filters.keys().find(|identifier| !is_used(identifier)) {
            fail!(
                FAILED_TO_PARSE,
                "The array filter for identifier '{unused}' was not used in the update {operators}"
            );
        }
        Ok(tree)
    }

    pub fn insert(&mut self, path: &str, action: Action) -> Result<()> {
        let mut branch = &mut self.root;
        let mut is_conflict = false;
        for step in steps(path)? {
            match &step {
                Step::Each(name)
                    if !name.is_empty() && !self.array_filters.contains_key(&**name) =>
                {
                    fail!(
                        BAD_VALUE,
                        "No array filter found for identifier '{name}' in path '{path}'"
                    )
                }
                step => self.has_positional |= *step == Step::Matched,
            }
            let is_each = |step: &Step| matches!(step, Step::Each(_));
            is_conflict |= branch.action.is_some()
                || branch
                    .children
                    .keys()
                    .next()
                    .is_some_and(|other| is_each(other) != is_each(&step));
            branch = branch.children.entry(step).or_default();
        }
        if is_conflict || branch.action.replace(action).is_some() || !branch.children.is_empty() {
            fail!(
                code::CONFLICTING_UPDATE_OPERATORS,
                "Updating the path '{path}' would create a conflict"
            );
        }
        Ok(())
    }

    fn add_rename(&mut self, from: &str, to: Value) -> Result<()> {
        let Value::String(to) = to else {
            fail!(BAD_VALUE, "The 'to' field for $rename must be a string: {from}: {to}")
        };
        if to.contains('\0') {
            fail!(9867600, "The 'to' field for $rename cannot contain an embedded null byte");
        }
        if steps(from)?.iter().chain(&steps(to)?).any(Step::is_positional) {
            fail!(
                BAD_VALUE,
                "The source and destination fields for $rename may not be dynamic: {from}: {to}"
            );
        }
        if Path::new(from).overlaps(&Path::new(to)) {
            fail!(
                BAD_VALUE,
                "The source and target field for $rename must not be on the same path: {from}: {to}"
            );
        }
        self.insert(to, Action::Move { from: Path::new(from), to: Path::new(to) })?;
        self.insert(from, Action::Vacate)
    }

    fn add_array_filter(&mut self, spec: Value, context: &Context) -> Result<()> {
        let Value::Document(spec) = spec else {
            fail!(code::TYPE_MISMATCH, "Each array filter must be an object, but found {spec}")
        };
        let filter = Filter::parse_allowing(spec, context, Allowed::NONE)?;
        fn first_name(node: &Node) -> Option<&str> {
            if let Node::Field(path, _) = node {
                path.parts().first().map(|part| &*part.name)
            } else {
                None
            }
        }
        if filter.root().find(&|node| matches!(node, Node::Schema(_)).then_some(())).is_some() {
            fail!(code::QUERY_FEATURE_NOT_ALLOWED, "$jsonSchema is not allowed in this context");
        }
        let Some(name) = filter.root().find(&first_name) else {
            fail!(
                FAILED_TO_PARSE,
                "Cannot use an expression without a top-level field name in arrayFilters"
            );
        };

        if let Some(other) =
            filter.root().find(&|node| first_name(node).filter(|&other| other != name))
        {
            fail!(
                FAILED_TO_PARSE,
                "Error parsing array filter :: caused by :: Expected a single top-level field name, found '{name}' and '{other}'"
            );
        }
        if !name.starts_with(|first: char| first.is_ascii_lowercase())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            fail!(
                BAD_VALUE,
                "Error parsing array filter :: caused by :: The top-level field name must be an alphanumeric string beginning with a lowercase letter, found '{name}'"
            );
        }
        if self.array_filters.insert(name.into(), filter.clone()).is_some() {
            fail!(
                FAILED_TO_PARSE,
                "Found multiple array filters with the same top-level field name {name}"
            );
        }
        Ok(())
    }
}

impl Branch {
    fn has_step(&self, wanted: &Step) -> bool {
        self.children.iter().any(|(step, child)| step == wanted || child.has_step(wanted))
    }
}

fn steps(text: &str) -> Result<Vec<Step>> {
    let path = Path::new(text);
    let steps: Vec<_> = path.parts().iter().map(Step::new).collect();
    if path.parts().iter().any(|part| part.name.is_empty()) {
        fail!(
            code::EMPTY_FIELD_NAME,
            "The update path '{text}' contains an empty field name, which is not allowed."
        );
    }
    if steps.len() > MAX_DEPTH {
        fail!(code::OVERFLOW, "The update path has more than {MAX_DEPTH} parts");
    }
    if steps.iter().filter(|&step| *step == Step::Matched).count() > 1 {
        fail!(BAD_VALUE, "Too many positional (i.e. '$') elements found in path '{text}'");
    }
    if steps[0].is_positional() {
        fail!(
            BAD_VALUE,
            "Cannot have a positional element or array filter identifier in the first position in path '{text}'"
        );
    }
    Ok(steps)
}
