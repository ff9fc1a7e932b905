//! The grammar of the statements that read and write rows, and of DESCRIBE.

use super::ast::{
    Action, Arithmetic, Batch, BatchKind, Condition, Describe, Expr, Modification, ObjectKind,
    Ordering, Relation, Select, Statement, Using,
};
use super::parser::Parser;
use crate::error::{Error, Result, require};

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        let at = |words: &[&str]| words.iter().any(|word| self.peek().is(word));
        if at(&["INSERT", "UPDATE", "DELETE"]) {
            self.modification().map(Statement::Modify)
        } else if at(&["CREATE", "ALTER", "DROP"]) {
            self.definition().map(Statement::Define)
        } else if at(&["GRANT", "REVOKE", "LIST"]) {
            Err(Error::unsupported("roles and permissions: users come from the credentials file"))
        } else if self.eat("SELECT") {
            self.select().map(Statement::Select)
        } else if self.eat("BEGIN") {
            self.batch().map(Statement::Batch)
        } else if self.eat("USE") {
            self.name().map(Statement::Use)
        } else if self.eat("TRUNCATE") {
            self.eat_table();
            self.qualified_name().map(Statement::Truncate)
        } else if self.eat("DESCRIBE") || self.eat("DESC") {
            let describe = self.describe()?;
            self.eat("WITH INTERNALS");
            Ok(Statement::Describe(describe))
        } else {
            Err(self.expected("a statement"))
        }
    }

    pub fn eat_table(&mut self) -> bool {
        self.eat("TABLE") || self.eat("COLUMNFAMILY")
    }

    fn select(&mut self) -> Result<Select> {
        let json = self.eat_modifier("JSON");
        let distinct = self.eat_modifier("DISTINCT");
        let selector =
            |parser: &mut Self| Ok((parser.expression()?, parser.after("AS", Self::name)?));
        let selectors = if self.eat("*") { Vec::new() } else { self.separated(",", selector)? };
        self.expect("FROM")?;
        let names = |parser: &mut Self| parser.separated(",", Self::name);
        Ok(Select {
            json,
            distinct,
            selectors,
            table: self.qualified_name()?,
            relations: self.after("WHERE", Self::relations)?.unwrap_or_default(),
            group_by: self.after("GROUP BY", names)?.unwrap_or_default(),
            order_by: self.after("ORDER BY", Self::orderings)?.unwrap_or_default(),
            per_partition_limit: self.after("PER PARTITION LIMIT", Self::expression)?,
            limit: self.after("LIMIT", Self::expression)?,
            allow_filtering: self.eat("ALLOW FILTERING"),
        })
    }

    /// JSON and DISTINCT are not reserved, so they may also be the first column.
    fn eat_modifier(&mut self, word: &str) -> bool {
        ![",", "FROM", "AS", "."].iter().any(|next| self.ahead(1).is(next)) && self.eat(word)
    }

    /// As in Cassandra, a column that is named again only has its direction changed.
    fn orderings(&mut self) -> Result<Vec<Ordering>> {
        let mut orderings = self.separated(",", Self::ordering)?;
        orderings.dedup_by(|next, kept| {
            let is_repeated = next.column == kept.column;
            if is_repeated {
                kept.descending = next.descending;
            }
            is_repeated
        });
        Ok(orderings)
    }

    pub fn ordering(&mut self) -> Result<Ordering> {
        Ok(Ordering { column: self.name()?, descending: !self.eat("ASC") && self.eat("DESC") })
    }

    fn relations(&mut self) -> Result<Vec<Relation>> {
        self.separated("AND", Self::relation)
    }

    fn modification(&mut self) -> Result<Modification> {
        if self.eat("INSERT") {
            return self.insert();
        }
        let (table, using, action);
        if self.eat("UPDATE") {
            (table, using) = (self.qualified_name()?, self.using()?);
            self.expect("SET")?;
            action = Action::Update(self.separated(",", Self::assignment)?);
        } else {
            self.expect("DELETE")?;
            action = Action::Delete(self.until("FROM", |parser| parser.nested(Self::postfix))?);
            (table, using) = (self.qualified_name()?, self.using()?);
            require!(using.ttl.is_none(), "A TTL cannot be given for a DELETE");
        }
        self.expect("WHERE")?;
        let relations = self.relations()?;
        let condition = if self.eat("IF EXISTS") {
            Some(Condition::Exists)
        } else {
            self.after("IF", Self::relations)?.map(Condition::Columns)
        };
        Ok(Modification { table, action, using, relations, condition })
    }

    fn insert(&mut self) -> Result<Modification> {
        self.expect("INTO")?;
        let table = self.qualified_name()?;
        let action = if let Some(json) = self.after("JSON", Self::expression)? {
            let default_unset = !self.eat("DEFAULT NULL") && self.eat("DEFAULT UNSET");
            Action::InsertJson { json, default_unset }
        } else {
            let columns = self.parenthesized(Self::name)?;
            self.expect("VALUES")?;
            let values = self.parenthesized(Self::expression)?;
            require!(columns.len() == values.len(), "Unmatched column names/values");
            Action::Insert(columns.into_iter().zip(values).collect())
        };
        let condition = self.eat("IF NOT EXISTS").then_some(Condition::NotExists);
        Ok(Modification { table, action, using: self.using()?, relations: Vec::new(), condition })
    }

    fn assignment(&mut self) -> Result<(Expr, Expr)> {
        let target = self.nested(Self::postfix)?;
        for (symbol, op) in [("+=", Arithmetic::Add), ("-=", Arithmetic::Subtract)] {
            if let Some(operand) = self.after(symbol, Self::expression)? {
                return Ok((target.clone(), Expr::Binary(target.into(), op, operand.into())));
            }
        }
        self.expect("=")?;
        Ok((target, self.expression()?))
    }

    fn using(&mut self) -> Result<Using> {
        let mut using = Using::default();
        let mut separator = "USING";
        while self.eat(separator) {
            if self.eat("TTL") {
                using.ttl = Some(self.expression()?);
            } else {
                self.expect("TIMESTAMP")?;
                using.timestamp = Some(self.expression()?);
            }
            separator = "AND";
        }
        Ok(using)
    }

    fn batch(&mut self) -> Result<Batch> {
        let kinds = [("UNLOGGED", BatchKind::Unlogged), ("COUNTER", BatchKind::Counter)];
        let kind = kinds.into_iter().find(|(word, _)| self.eat(word));
        self.expect("BATCH")?;
        let using = self.using()?;
        require!(using.ttl.is_none(), "Global TTL on the BATCH statement is not supported.");
        let mut statements = Vec::new();
        while !self.eat("APPLY BATCH") {
            statements.push(self.modification()?);
            self.eat(";");
        }
        Ok(Batch { kind: kind.map_or(BatchKind::Logged, |(_, kind)| kind), using, statements })
    }

    fn describe(&mut self) -> Result<Describe> {
        use ObjectKind::{Absent, Index, Keyspace, Table, Type};
        let listings = [
            ("KEYSPACES", Keyspace),
            ("TABLES", Table),
            ("COLUMNFAMILIES", Table),
            ("TYPES", Type),
            ("FUNCTIONS", Absent),
            ("AGGREGATES", Absent),
        ];
        if let Some((_, kind)) = listings.into_iter().find(|(word, _)| self.eat(word)) {
            return Ok(Describe::Names(kind));
        }
        if self.eat("CLUSTER") {
            return Ok(Describe::Cluster);
        }
        let with_system = self.eat("FULL SCHEMA");
        if with_system || self.eat("SCHEMA") {
            return Ok(Describe::Schema { with_system });
        }
        let only = self.eat("ONLY KEYSPACE");
        if only || self.eat("KEYSPACE") {
            let name = self.at_name().then(|| self.name()).transpose()?;
            return Ok(Describe::Keyspace { name, only });
        }
        let kinds = [
            ("TABLE", Table),
            ("COLUMNFAMILY", Table),
            ("TYPE", Type),
            ("INDEX", Index),
            ("FUNCTION", Absent),
            ("AGGREGATE", Absent),
            ("MATERIALIZED VIEW", Absent),
        ];
        let kind = kinds.into_iter().find(|(words, _)| self.eat(words));
        Ok(Describe::Object(kind.map(|(_, kind)| kind), self.qualified_name()?))
    }
}
