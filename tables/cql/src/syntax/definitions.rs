//! The grammar of CREATE, ALTER and DROP.

use super::ast::{
    Alteration, ColumnDefinition, Define, Definition, IndexKind, LiteralKind, Properties, Property,
    QualifiedName, TableDefinition,
};
use super::lexer::Kind;
use super::parser::Parser;
use crate::error::{Error, Result, invalid};

const UNSUPPORTED: [(&str, &str); 8] = [
    ("MATERIALIZED VIEW", "materialized views"),
    ("CUSTOM INDEX", "custom indexes, such as SASI"),
    ("OR REPLACE", "user-defined functions and aggregates"),
    ("FUNCTION", "user-defined functions"),
    ("AGGREGATE", "user-defined aggregates"),
    ("TRIGGER", "triggers"),
    ("ROLE", "roles: users come from the credentials file"),
    ("USER", "changing users: they come from the credentials file"),
];

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Create,
    Alter,
    Drop,
}

impl Parser<'_> {
    pub fn definition(&mut self) -> Result<Definition> {
        let verb = match self.advance().value().as_str() {
            "create" => Verb::Create,
            "alter" => Verb::Alter,
            _ => Verb::Drop,
        };
        if let Some((_, what)) = UNSUPPORTED.into_iter().find(|(words, _)| self.eat(words)) {
            return Err(Error::unsupported(what));
        }
        let guard = if verb == Verb::Create { "IF NOT EXISTS" } else { "IF EXISTS" };
        if self.eat("KEYSPACE") || self.eat("SCHEMA") {
            let (lenient, name) = (self.eat(guard), self.name()?);
            let action = match verb {
                Verb::Create => Define::CreateKeyspace(self.with_properties()?),
                Verb::Alter => Define::AlterKeyspace(self.with_properties()?),
                Verb::Drop => Define::DropKeyspace,
            };
            return Ok(Definition {
                name: QualifiedName { keyspace: None, name },
                lenient,
                action,
            });
        }
        if verb != Verb::Alter && self.eat("INDEX") {
            let lenient = self.eat(guard);
            if verb == Verb::Create {
                return self.index(lenient);
            }
            return Ok(Definition {
                name: self.qualified_name()?,
                lenient,
                action: Define::DropIndex,
            });
        }
        let is_table = self.eat_table();
        if !is_table && !self.eat("TYPE") {
            return Err(self.expected("KEYSPACE, TABLE, TYPE or INDEX"));
        }
        let (lenient, name) = (self.eat(guard), self.qualified_name()?);
        let action = match (verb, is_table) {
            (Verb::Create, true) => Define::CreateTable(self.table()?),
            (Verb::Create, false) => Define::CreateType(self.members(Self::column)?),
            (Verb::Alter, true) => Define::AlterTable(self.alteration()?),
            (Verb::Alter, false) => Define::AlterType(self.alteration()?),
            (Verb::Drop, true) => Define::DropTable,
            (Verb::Drop, false) => Define::DropType,
        };
        Ok(Definition { name, lenient, action })
    }

    /// One item or more in parentheses. A comma may follow the last.
    fn members<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let mut items = vec![item(self)?];
        while self.eat(",") && !self.peek().is(")") {
            items.push(item(self)?);
        }
        self.expect(")").map(|()| items)
    }

    fn column(&mut self) -> Result<ColumnDefinition> {
        let (name, ty, is_static) = (self.name()?, self.type_name()?, self.eat("STATIC"));
        if self.eat("MASKED") {
            return Err(Error::unsupported("masked columns"));
        }
        Ok(ColumnDefinition { name, ty, is_static })
    }

    fn table(&mut self) -> Result<TableDefinition> {
        let mut table = TableDefinition::default();
        self.members(|parser| parser.table_member(&mut table))?;
        let mut separator = "WITH";
        while self.eat(separator) {
            if self.eat("CLUSTERING ORDER BY") {
                table.order = self.parenthesized(Self::ordering)?;
            } else if self.eat("COMPACT STORAGE") {
                return Err(Error::unsupported("COMPACT STORAGE"));
            } else {
                self.property(&mut table.properties)?;
            }
            separator = "AND";
        }
        Ok(table)
    }

    fn table_member(&mut self, table: &mut TableDefinition) -> Result<()> {
        if self.eat("PRIMARY KEY") {
            self.expect("(")?;
            let is_composite = self.peek().is("(");
            let partition =
                if is_composite { self.parenthesized(Self::name)? } else { vec![self.name()?] };
            let clustering = self.after(",", |parser| parser.separated(",", Self::name))?;
            table.keys.push((partition, clustering.unwrap_or_default()));
            return self.expect(")");
        }
        let column = self.column()?;
        if self.eat("PRIMARY KEY") {
            table.keys.push((vec![column.name.clone()], Vec::new()));
        }
        table.columns.push(column);
        Ok(())
    }

    fn alteration(&mut self) -> Result<Alteration> {
        if self.eat("ADD") {
            let lenient = self.eat("IF NOT EXISTS");
            Ok(Alteration::Add(self.one_or_parenthesized(Self::column)?, lenient))
        } else if self.eat("DROP") {
            let lenient = self.eat("IF EXISTS");
            Ok(Alteration::Drop(self.one_or_parenthesized(Self::name)?, lenient))
        } else if self.eat("RENAME") {
            let lenient = self.eat("IF EXISTS");
            let pair = |parser: &mut Self| {
                let old = parser.name()?;
                parser.expect("TO")?;
                Ok((old, parser.name()?))
            };
            Ok(Alteration::Rename(self.separated("AND", pair)?, lenient))
        } else if self.eat("ALTER") {
            Err(invalid!("Altering column types is no longer supported"))
        } else {
            self.with_properties().map(Alteration::With)
        }
    }

    fn one_or_parenthesized<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.peek().is("(") { self.parenthesized(item) } else { self.separated(",", item) }
    }

    fn index(&mut self, lenient: bool) -> Result<Definition> {
        let index = self.at_name().then(|| self.name()).transpose()?;
        self.expect("ON")?;
        let name = self.qualified_name()?;
        self.expect("(")?;
        let kinds = [
            ("KEYS (", IndexKind::Keys),
            ("VALUES (", IndexKind::Values),
            ("ENTRIES (", IndexKind::Entries),
            ("FULL (", IndexKind::Full),
        ];
        let kind = kinds.into_iter().find(|(words, _)| self.eat(words)).map(|(_, kind)| kind);
        let column = self.name()?;
        self.expect(if kind.is_some() { ") )" } else { ")" })?;
        if self.eat("USING") {
            return Err(Error::unsupported("CREATE INDEX … USING, for SAI or SASI indexes"));
        }
        Ok(Definition { name, lenient, action: Define::CreateIndex { index, column, kind } })
    }

    fn with_properties(&mut self) -> Result<Properties> {
        self.expect("WITH")?;
        let mut properties = Properties::new();
        self.separated("AND", |parser| parser.property(&mut properties))?;
        Ok(properties)
    }

    fn property(&mut self, properties: &mut Properties) -> Result<()> {
        let name = self.name()?;
        if properties.contains_key(&name) {
            return Err(self.error(&format!("Multiple definitions for property '{name}'")));
        }
        self.expect("=")?;
        let entry = |parser: &mut Self| {
            let key = parser.constant()?;
            parser.expect(":")?;
            Ok((key, parser.constant()?))
        };
        let value = match self.after("{", |parser| parser.until("}", entry))? {
            Some(entries) => Property::Map(entries.into_iter().collect()),
            None => Property::Simple(self.constant()?),
        };
        properties.insert(name, value);
        Ok(())
    }

    fn constant(&mut self) -> Result<String> {
        let is_number =
            |kind| matches!(kind, Kind::Literal(LiteralKind::Integer | LiteralKind::Float));
        let sign = if is_number(self.ahead(1).kind) && self.eat("-") { "-" } else { "" };
        if !matches!(self.peek().kind, Kind::Literal(_) | Kind::Word) {
            return Err(self.expected("a constant"));
        }
        Ok(format!("{sign}{}", self.advance().value()))
    }
}
