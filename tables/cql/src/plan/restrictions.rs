//! Sorts a WHERE clause into what finds partitions, what finds rows in them, and what is left to
//! filter. The rules for what needs ALLOW FILTERING are Cassandra's.

use super::expr::Expr;
use super::predicate::{Form, Predicate};
use super::typing::Typing;
use crate::error::{Error, Result, invalid, require};
use crate::schema::{Column, ColumnKind, TableDef};
use crate::syntax::ast::{Operator, Relation};
use crate::types::Type;

const NEEDS_FILTERING: &str = "Cannot execute this query as it might involve data filtering and \
    thus may have unpredictable performance. If you want to execute this query despite the \
    performance unpredictability, use ALLOW FILTERING";
const MAX_RELATIONS: usize = 1024;

#[derive(Default)]
pub struct Restrictions {
    /// `=` or IN for each column of the partition key, in order. Empty unless all have one.
    pub partition: Vec<Predicate>,
    pub token: Vec<Predicate>,
    /// `=` or IN for the first clustering columns, in order.
    pub prefix: Vec<Predicate>,
    /// Bounds on the columns after those.
    pub slice: Vec<Predicate>,
    pub filters: Vec<Predicate>,
    /// Why some clustering column is among the filters.
    pub clustering_fault: Option<Error>,
}

impl Restrictions {
    pub fn of(relations: &[Relation], typing: &mut Typing) -> Result<Self> {
        require!(
            relations.len() <= MAX_RELATIONS,
            "A WHERE clause may have at most {MAX_RELATIONS} relations"
        );
        let mut predicates: Vec<Predicate> = Vec::new();
        for relation in relations {
            let predicate = Predicate::new(relation, typing)?;
            check_alone(&predicate)?;
            predicates.iter().try_for_each(|earlier| check_together(earlier, &predicate))?;
            predicates.push(predicate);
        }
        Ok(Self::sorted(predicates, typing.table))
    }

    pub fn sorted(mut predicates: Vec<Predicate>, table: &TableDef) -> Self {
        predicates.sort_by_key(|predicate| predicate.column().kind);
        let mut sorted = Self::default();
        for predicate in predicates {
            let list = match predicate.column().kind {
                _ if predicate.form == Form::Token => &mut sorted.token,
                ColumnKind::Partition(_) if predicate.is_exact() => &mut sorted.partition,
                ColumnKind::Clustering(position) => sorted.place_for(&predicate, position, table),
                _ => &mut sorted.filters,
            };
            list.push(predicate);
        }
        if sorted.partition.len() < table.partition_key().len() {
            sorted.filters.append(&mut sorted.partition);
        }
        sorted
    }

    fn place_for(
        &mut self,
        predicate: &Predicate,
        position: usize,
        table: &TableDef,
    ) -> &mut Vec<Predicate> {
        let next = self.prefix_len();
        if position == next && predicate.is_exact() {
            return &mut self.prefix;
        }
        if position == next && predicate.is_bound() {
            return &mut self.slice;
        }
        let (name, before) =
            (&predicate.column().name, &table.clustering()[next.min(position)].name);
        self.clustering_fault.get_or_insert(if position <= next {
            invalid!("Clustering columns can only be restricted with CONTAINS with a secondary index or filtering")
        } else if self.slice.is_empty() {
            invalid!("PRIMARY KEY column \"{name}\" cannot be restricted as preceding column \"{before}\" is not restricted")
        } else {
            invalid!("Clustering column \"{name}\" cannot be restricted (preceding column \"{before}\" is restricted by a non-EQ relation)")
        });
        &mut self.filters
    }

    /// How many clustering columns have `=` or IN.
    pub fn prefix_len(&self) -> usize {
        self.prefix.iter().map(|predicate| predicate.columns.len()).sum()
    }

    pub fn restricts_clustering(&self) -> bool {
        !self.prefix.is_empty() || !self.slice.is_empty() || self.clustering_fault.is_some()
    }

    pub fn has_in(predicates: &[Predicate]) -> bool {
        predicates.iter().any(|predicate| predicate.op == Operator::In)
    }

    /// Whether the column can have only one value in the result.
    pub fn fixes(&self, column: &Column) -> bool {
        let mut all = self.partition.iter().chain(&self.prefix).chain(&self.filters);
        all.any(|p| p.is_exact() && p.op == Operator::Equal && p.columns.contains(column))
    }

    pub fn routing(&self) -> Option<Vec<u16>> {
        let marker = |predicate: &Predicate| match (predicate.op, &predicate.operand) {
            (Operator::Equal, Expr::Marker(position)) => u16::try_from(*position).ok(),
            _ => None,
        };
        self.partition.iter().map(marker).collect()
    }

    /// Settles how a SELECT finds its rows: gives the filter that an index serves, and that index.
    pub fn choose_index(
        &mut self,
        table: &TableDef,
        allow_filtering: bool,
    ) -> Result<Option<(usize, String)>> {
        if self.partition.is_empty() {
            // In a scan these skip nothing, so they count as filters, and may use an index.
            self.filters.extend(self.prefix.iter().chain(&self.slice).cloned());
        }
        let index = self.filters.iter().enumerate().find_map(|(position, filter)| {
            let index = table.indexes.iter().find(|index| filter.is_served_by(index))?;
            Some((position, index.name.clone()))
        });
        if !allow_filtering && self.filters.len() > usize::from(index.is_some()) {
            let fault = self.clustering_fault.clone().filter(|_| index.is_none());
            return Err(fault.unwrap_or_else(|| Error::Invalid(NEEDS_FILTERING.into())));
        }
        if index.is_some() && Self::has_in(&self.partition) {
            require!(
                allow_filtering,
                "Select on indexed columns and with IN clause for the PRIMARY KEY are not supported"
            );
            return Ok(None);
        }
        Ok(index)
    }
}

fn check_alone(predicate: &Predicate) -> Result<()> {
    let Column { name, ty, .. } = predicate.column();
    require!(predicate.op != Operator::NotEqual, "Unsupported \"!=\" relation on {name}");
    match predicate.form {
        Form::Column => {
            require!(
                !ty.is_multi_cell()
                    || matches!(predicate.op, Operator::Contains | Operator::ContainsKey),
                "Non-frozen column '{name}' ({ty}) cannot be restricted by this relation"
            );
        }
        Form::Part => {
            require!(
                matches!(ty, Type::Map(..)) && predicate.op == Operator::Equal,
                "Only the entries of a non-frozen map can be restricted, and only by '=': {name}"
            );
        }
        Form::Token => {
            require!(predicate.op != Operator::In, "IN cannot be used with the token function");
        }
        Form::Tuple => {
            let ColumnKind::Clustering(first) = predicate.column().kind else {
                return Err(invalid!(
                    "Multi-column relations can only be applied to clustering columns but was applied to: {name}"
                ));
            };
            require!(
                predicate
                    .columns
                    .iter()
                    .zip(first..)
                    .all(|(c, i)| c.kind == ColumnKind::Clustering(i)),
                "Clustering columns must appear in the PRIMARY KEY order in multi-column relations"
            );
        }
    }
    Ok(())
}

fn check_together(a: &Predicate, b: &Predicate) -> Result<()> {
    let shared =
        a.columns.iter().find(|column| b.columns.iter().any(|other| other.id == column.id));
    let Some(Column { name, .. }) =
        shared.filter(|_| (a.form == Form::Token) == (b.form == Form::Token))
    else {
        return Ok(());
    };
    if let Some(exact) = [a, b].into_iter().find(|predicate| predicate.is_exact()) {
        let kind = if exact.op == Operator::In { "a IN" } else { "an Equal" };
        return Err(invalid!(
            "{name} cannot be restricted by more than one relation if it includes {kind}"
        ));
    }
    if a.is_bound() && b.is_bound() {
        let end = if a.is_lower_bound() { "start" } else { "end" };
        require!(
            a.is_lower_bound() != b.is_lower_bound(),
            "More than one restriction was found for the {end} bound on {name}"
        );
        require!(
            a.column() == b.column(),
            "Column \"{name}\" cannot be restricted by two inequalities not starting with the same column"
        );
    }
    Ok(())
}
