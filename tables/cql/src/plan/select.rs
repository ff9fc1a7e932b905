//! SELECT: its rules, and how it finds its rows. [`super::page`] makes the result of them.

use std::sync::Arc;

use store::{Direction, Range};

use super::Planner;
use super::aggregates::{Aggregate, Fold};
use super::expr::{Expr, Scope};
use super::page::{Page, PagingState};
use super::restrictions::Restrictions;
use super::typing::{Rows, Typing};
use crate::data::Source;
use crate::data::read::{Flow, Position, Read, Tombstones, Visitor};
use crate::error::{Result, invalid, require};
use crate::protocol::request::Parameters;
use crate::protocol::response::Metadata;
use crate::schema::{Column, ColumnKind, Keyspace, Table, TableDef};
use crate::syntax::ast;
use crate::types::Type;

const MAX_SELECTORS: usize = 4096;

pub struct Select {
    pub keyspace: Arc<Keyspace>,
    pub table: Table,
    pub metadata: Metadata,
    pub(super) restrictions: Restrictions,
    /// The filter that an index serves, and that index's name.
    index: Option<(usize, String)>,
    pub(super) selectors: Vec<Selector>,
    pub(super) json: bool,
    pub(super) distinct: bool,
    pub(super) aggregates: Vec<Aggregate>,
    pub(super) grouping: Grouping,
    pub(super) direction: Direction,
    /// ORDER BY over several partitions, whose rows must be sorted after they are read.
    pub(super) merge_order: Vec<Column>,
    pub(super) limit: Option<Expr>,
    pub(super) per_partition_limit: Option<Expr>,
}

pub(super) struct Selector {
    pub name: String,
    pub ty: Type,
    pub expr: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grouping {
    None,
    Everything,
    /// By the partition and this many clustering columns.
    By(usize),
}

/// What a read met, for the warnings about it.
pub struct ReadReport {
    pub rows: usize,
    pub tombstones: u32,
}

impl Select {
    pub(super) fn new(select: &ast::Select, planner: &mut Planner) -> Result<Self> {
        let keyspace = planner.schema.keyspace_of(&select.table, planner.used)?.clone();
        let table = keyspace.table(&select.table.name)?.clone();
        let mut typing = planner.typing(&keyspace, &table);
        let mut restrictions = Restrictions::of(&select.relations, &mut typing)?;
        let index = restrictions.choose_index(&table, select.allow_filtering)?;
        let mut limit = |limit: &Option<ast::Expr>, name| {
            limit.as_ref().map(|limit| typing.term(limit, &Type::Int, name)).transpose()
        };
        let per_partition_limit = limit(&select.per_partition_limit, "[per_partition_limit]")?;
        let limit = limit(&select.limit, "[limit]")?;
        let grouping = grouping(select, &restrictions, &table)?;
        typing.rows = if grouping == Grouping::None { Rows::One } else { Rows::Group };
        let selectors = selectors(select, &mut typing)?;
        let aggregates = typing.aggregates;
        check_selection(select, &restrictions, grouping, &table)?;

        let (direction, ordered) = ordering(select, &restrictions, &table)?;
        require!(
            ordered.is_empty() || index.is_none(),
            "ORDER BY with 2ndary indexes is not supported."
        );
        let merge_order =
            if Restrictions::has_in(&restrictions.partition) { ordered } else { Vec::new() };
        let metadata = if select.json {
            Metadata::of_table(&table.keyspace, &table.name, [("[json]", &Type::Text)])
        } else {
            Metadata::of_table(
                &table.keyspace,
                &table.name,
                selectors.iter().map(|s| (&*s.name, &s.ty)),
            )
        };
        let &ast::Select { json, distinct, .. } = select;
        Ok(Self {
            keyspace,
            table,
            metadata,
            restrictions,
            index,
            selectors,
            json,
            distinct,
            aggregates,
            grouping,
            direction,
            merge_order,
            limit,
            per_partition_limit,
        })
    }

    /// Whether it may read far more rows than it returns.
    pub fn may_be_slow(&self) -> bool {
        let Restrictions { partition, filters, .. } = &self.restrictions;
        let sifts = self.grouping != Grouping::None || !filters.is_empty();
        matches!(self.table, Table::Stored(_))
            && (partition.is_empty() || sifts && !self.restrictions.names_rows(&self.table))
    }

    /// The warning that Cassandra gives for an aggregate over many partitions.
    pub fn warning(&self) -> Option<&'static str> {
        match &self.restrictions.partition[..] {
            _ if self.grouping == Grouping::None => None,
            [] => Some("Aggregation query used without partition key"),
            key => Restrictions::has_in(key)
                .then_some("Aggregation query used on multiple partition keys (IN restriction)"),
        }
    }

    /// Appends one page of the result.
    pub fn run(
        &self,
        source: Source,
        scope: Scope,
        parameters: &Parameters,
        max_tombstones: u32,
        out: &mut Vec<u8>,
    ) -> Result<ReadReport> {
        let state = parameters.paging_state.map(PagingState::decode).transpose()?;
        let read = Read {
            source,
            table: &self.table,
            clusterings: &self.restrictions.clusterings(&self.table, &scope)?,
            direction: self.direction,
            lone_statics: !self.restrictions.restricts_clustering(),
            now: scope.seconds(),
            tombstones: Tombstones::up_to(max_tombstones, parameters.consistency),
        };
        let filters = &self.restrictions.filters;
        let operands =
            filters.iter().map(|filter| filter.required(&scope)).collect::<Result<Vec<_>>>()?;
        let mut page = Page::begin(self, scope, parameters, state.as_ref(), out)?;
        self.find(&read, &scope, state.as_ref().map(|state| &state.position), &mut |row| {
            for (filter, operand) in filters.iter().zip(&operands) {
                if !filter.holds(Some(operand), &scope.with_row(row))? {
                    let is_of_partition =
                        filter.column().is_partition_key() || filter.column().is_static();
                    return Ok(if is_of_partition { Flow::NextPartition } else { Flow::NextRow });
                }
            }
            page.add(row)
        })?;
        Ok(ReadReport { rows: page.finish()?, tombstones: read.tombstones.seen() })
    }

    fn find(
        &self,
        read: &Read,
        scope: &Scope,
        after: Option<&Position>,
        visit: &mut Visitor,
    ) -> Result<()> {
        let tokens = self.restrictions.token_range(scope)?;
        // While an index is being built, a scan gives the same rows in the same order.
        let index = self
            .index
            .as_ref()
            .and_then(|(filter, name)| Some((*filter, read.usable_index(name)?)));
        let lookup = index.map(|(filter, index)| {
            self.restrictions.filters[filter].index_key(scope).map(|key| (index, key))
        });
        let lookup = lookup.transpose()?;
        if self.restrictions.partition.is_empty() {
            return match &lookup {
                Some((index, key)) => read.indexed((index, key), tokens, after, visit),
                None => read.scan(tokens, after, visit),
            };
        }
        let partitions = self.restrictions.partitions(&self.table, scope)?;
        let mut after = after;
        for partition in partitions.iter().filter(|partition| tokens.contains(partition.prefix())) {
            if after.is_some_and(|after| after.partition != *partition) {
                continue;
            }
            if let Some((index, key)) = &lookup {
                return read.indexed((index, key), Range::prefix(partition.prefix()), after, visit);
            }
            if read.partition(partition, after.take().map(|after| &*after.sort_key), visit)?
                == Flow::Stop
            {
                break;
            }
        }
        Ok(())
    }
}

fn selectors(select: &ast::Select, typing: &mut Typing) -> Result<Vec<Selector>> {
    require!(
        select.selectors.len() <= MAX_SELECTORS,
        "At most {MAX_SELECTORS} columns can be selected"
    );
    let table = typing.table;
    let mut selector = |expr: &ast::Expr, alias: Option<&String>| {
        let name = alias.cloned().unwrap_or_else(|| expr.to_string());
        typing.typed(expr, None, "[selection]").map(|(expr, ty)| Selector { name, ty, expr })
    };
    if select.selectors.is_empty() {
        return table
            .columns
            .iter()
            .map(|column| selector(&ast::Expr::Column(column.name.clone()), None))
            .collect();
    }
    select.selectors.iter().map(|(expr, alias)| selector(expr, alias.as_ref())).collect()
}

fn grouping(
    select: &ast::Select,
    restrictions: &Restrictions,
    table: &TableDef,
) -> Result<Grouping> {
    if select.group_by.is_empty() {
        let mut aggregates = false;
        for (selector, _) in &select.selectors {
            selector.visit(&mut |expr| {
                aggregates |= matches!(expr, ast::Expr::CountRows)
                    || matches!(expr, ast::Expr::Call(name, _) if Fold::named(name).is_some());
            });
        }
        return Ok(if aggregates { Grouping::Everything } else { Grouping::None });
    }
    let mut key = table.primary_key().iter();
    let mut last = None;
    for name in &select.group_by {
        let column = table.column(name)?;
        require!(
            column.is_key(),
            "Group by is currently only supported on the columns of the PRIMARY KEY, got {name}"
        );
        require!(
            key.find(|next| *next == column || !restrictions.fixes(next)) == Some(column),
            "Group by currently only support groups of columns following their declared order in the PRIMARY KEY"
        );
        last = Some(column.kind);
    }
    require!(
        !key.next().is_some_and(Column::is_partition_key),
        "Group by is not supported on only a part of the partition key"
    );
    Ok(Grouping::By(if let Some(ColumnKind::Clustering(position)) = last {
        position + 1
    } else {
        0
    }))
}

fn check_selection(
    select: &ast::Select,
    restrictions: &Restrictions,
    grouping: Grouping,
    table: &TableDef,
) -> Result<()> {
    let mut selected: Vec<&Column> =
        if select.selectors.is_empty() { table.columns.iter().collect() } else { Vec::new() };
    for (selector, _) in &select.selectors {
        selector.visit(&mut |expr| {
            if let ast::Expr::Column(name) = expr {
                selected.extend(table.find(name));
            }
        });
    }
    let of_rows = |column: &Column| !column.is_partition_key() && !column.is_static();
    let of_row = selected.iter().find(|column| of_rows(column));
    require!(
        of_row.is_some()
            || !selected.iter().any(|column| column.is_static())
            || !restrictions.restricts_clustering(),
        "Cannot restrict clustering columns when selecting only static columns"
    );
    require!(
        select.per_partition_limit.is_none()
            || !select.distinct && grouping != Grouping::Everything,
        "PER PARTITION LIMIT is not allowed with SELECT DISTINCT or aggregate queries"
    );
    if !select.distinct {
        return Ok(());
    }
    if let Some(Column { name, .. }) = of_row {
        return Err(invalid!(
            "SELECT DISTINCT queries must only request partition key columns and/or static columns (not {name})"
        ));
    }
    require!(
        !restrictions.restricts_clustering()
            && !restrictions.filters.iter().any(|filter| of_rows(filter.column())),
        "SELECT DISTINCT with WHERE clause only supports restriction by partition key and/or static columns."
    );
    require!(
        !restrictions.partition.is_empty()
            || table.partition_key().iter().all(|column| selected.contains(&column)),
        "SELECT DISTINCT queries must request all the partition key columns"
    );
    require!(
        !matches!(grouping, Grouping::By(1..)),
        "Grouping on clustering columns is not allowed for SELECT DISTINCT queries"
    );
    Ok(())
}

/// The direction in which partitions are read, and the columns that ORDER BY names.
fn ordering(
    select: &ast::Select,
    restrictions: &Restrictions,
    table: &TableDef,
) -> Result<(Direction, Vec<Column>)> {
    let (mut clustering, mut columns, mut reversed) = (table.clustering().iter(), Vec::new(), None);
    for ast::Ordering { column: name, descending } in &select.order_by {
        let column = table.column(name)?;
        require!(
            !restrictions.partition.is_empty(),
            "ORDER BY is only supported when the partition key is restricted by an EQ or an IN."
        );
        require!(
            column.is_clustering(),
            "Order by is currently only supported on the clustered columns of the PRIMARY KEY, got {name}"
        );
        require!(
            clustering.find(|next| *next == column || !restrictions.fixes(next)) == Some(column),
            "Order by currently only supports the ordering of columns following their declared order in the PRIMARY KEY"
        );
        let reverses = *descending != column.descending;
        require!(*reversed.get_or_insert(reverses) == reverses, "Unsupported order by relation");
        columns.push(column.clone());
    }
    Ok((if reversed == Some(true) { Direction::Backward } else { Direction::Forward }, columns))
}
