//! Gives parsed expressions a request's names and values, and checks their operands.

use super::substitutions::Substitutions;
use super::syntax::{self, Clause, Node, RawPath};
use super::{Action, Comparator, Condition, Name, Operand, Path, Projection, Source, Step, Update};
use crate::error::{Error, Result, invalid};
use crate::json::{Json, Object};
use crate::value::{Kind, Literal};

const MAX_IN_OPERANDS: usize = 100;
const MAX_SUBSTITUTED_BYTES: usize = 2 * 1024 * 1024;

/// The expressions of one request, which share its names and values.
pub struct Expressions<'a> {
    request: Object<'a>,
    names: Substitutions<'a, Name>,
    values: Substitutions<'a, Literal>,
}

impl<'a> Expressions<'a> {
    pub fn of(request: Object<'a>) -> Result<Expressions<'a>> {
        let name = |json: Json| match json.text()? {
            "" => Err(invalid!("Empty attribute name")),
            name => Ok(Name::from(name)),
        };
        let names = Substitutions::read(request, "ExpressionAttributeNames", '#', name)?;
        let values =
            Substitutions::read(request, "ExpressionAttributeValues", ':', Literal::decode)?;
        let size = names.values().map(|name| name.len()).sum::<usize>()
            + values.values().map(|literal| literal.value().size()).sum::<usize>();
        if size > MAX_SUBSTITUTED_BYTES {
            return Err(invalid!(
                "Combined size of ExpressionAttributeNames and ExpressionAttributeValues exceeds \
                 max size"
            ));
        }
        Ok(Expressions { request, names, values })
    }

    pub fn condition(&mut self, parameter: &str) -> Result<Option<Condition>> {
        self.bind(parameter, |this, text| this.bind_condition(&*syntax::condition(text)?))
    }

    pub fn projection(&mut self) -> Result<Option<Projection>> {
        self.bind("ProjectionExpression", |this, text| {
            let mut projection = Projection::default();
            for path in syntax::projection(text)?.iter() {
                projection.insert(this.path(path)?, ())?;
            }
            Ok(projection)
        })
    }

    pub fn update(&mut self) -> Result<Option<Update>> {
        self.bind("UpdateExpression", |this, text| {
            let mut update = Update::default();
            for (path, clause) in syntax::update(text)?.iter() {
                update.actions.insert(this.path(path)?, this.action(clause)?)?;
            }
            Ok(update)
        })
    }

    /// Refuses names and values that no expression used.
    pub fn finish(self) -> Result<()> {
        self.names.check_all_used()?;
        self.values.check_all_used()
    }

    fn bind<T>(
        &mut self,
        parameter: &str,
        bind: impl FnOnce(&mut Self, &str) -> Result<T>,
    ) -> Result<Option<T>> {
        let bound = self.request.text(parameter)?.map(|text| bind(self, text)).transpose();
        bound.map_err(|error| error.reworded(|why| format!("Invalid {parameter}: {why}")))
    }

    fn bind_condition(&mut self, node: &Node) -> Result<Condition> {
        let mut each = |parts: &[Node]| -> Result<Vec<Condition>> {
            parts.iter().map(|part| self.bind_condition(part)).collect()
        };
        match node {
            Node::And(parts) => each(parts).map(Condition::All),
            Node::Or(parts) => each(parts).map(Condition::Any),
            Node::Not(inner) => Ok(Condition::Not(Box::new(self.bind_condition(inner)?))),
            Node::Compare(comparator, operands) => self.comparison(*comparator, operands),
            Node::Between(operands) => self.between(operands),
            Node::In(_, choices) if choices.len() > MAX_IN_OPERANDS => Err(invalid!(
                "The IN operator is provided with too many operands; number of operands: {}",
                choices.len()
            )),
            Node::In(subject, choices) => {
                let subject = self.operand(subject)?;
                let choices = choices.iter().map(|choice| self.operand(choice));
                Ok(Condition::In(subject, choices.collect::<Result<_>>()?))
            }
            Node::Call(function, arguments) => self.predicate(function, arguments),
            Node::Path(_) | Node::Placeholder(_) => Err(not_an_operand()),
        }
    }

    fn comparison(&mut self, comparator: Comparator, operands: &[Node; 2]) -> Result<Condition> {
        let (left, right) = self.distinct_operands(comparator.symbol(), operands)?;
        if !matches!(comparator, Comparator::Equal | Comparator::NotEqual) {
            let kinds = [left.known_kind(), right.known_kind()];
            check_kinds(comparator.symbol(), kinds, Kind::is_ordered)?;
        }
        Ok(Condition::Compare(left, comparator, right))
    }

    fn between(&mut self, [subject, low, high]: &[Node; 3]) -> Result<Condition> {
        let (subject, low, high) =
            (self.operand(subject)?, self.operand(low)?, self.operand(high)?);
        check_kinds("BETWEEN", [&subject, &low, &high].map(Operand::known_kind), Kind::is_ordered)?;
        if let (Operand::Literal(low), Operand::Literal(high)) = (&low, &high) {
            let (low, high) = (low.value(), high.value());
            let lacking = match low.compare(high) {
                None => Some("same data type for lower and upper bounds"),
                Some(order) => order
                    .is_gt()
                    .then_some("upper bound to be greater than or equal to lower bound"),
            };
            if let Some(lacking) = lacking {
                return Err(invalid!(
                    "The BETWEEN operator requires {lacking}; lower bound operand: AttributeValue: \
                     {{{}:{low}}}, upper bound operand: AttributeValue: {{{}:{high}}}",
                    low.kind,
                    high.kind
                ));
            }
        }
        Ok(Condition::Between(subject, low, high))
    }

    fn predicate(&mut self, function: &str, arguments: &[Node]) -> Result<Condition> {
        match function {
            "size" => return Err(misused(function)),
            "attribute_exists" | "attribute_not_exists" => {
                let [argument] = arity(function, arguments)?;
                let Operand::Path(path) = self.operand(argument)? else {
                    return Err(needs_path(function));
                };
                let exists = function == "attribute_exists";
                return Ok(if exists { Condition::Exists(path) } else { Condition::Missing(path) });
            }
            _ => {}
        }
        let (left, right) = self.distinct_operands(function, arity(function, arguments)?)?;
        match function {
            "begins_with" => {
                let kinds = [left.known_kind(), right.known_kind()];
                check_kinds(function, kinds, |kind| matches!(kind, Kind::S | Kind::B))?;
                Ok(Condition::BeginsWith(left, right))
            }
            "attribute_type" => {
                check_kinds(function, [right.known_kind()], |kind| kind == Kind::S)?;
                if let Operand::Literal(name) = &right
                    && Kind::named(&name.value().to_string()).is_none()
                {
                    return Err(invalid!(
                        "Invalid attribute type name found; type: {}, valid types: \
                         {{B,NULL,SS,BOOL,L,BS,N,NS,S,M}}",
                        name.value()
                    ));
                }
                Ok(Condition::HasType(left, right))
            }
            _ => Ok(Condition::Contains(left, right)),
        }
    }

    fn distinct_operands(
        &mut self,
        operator: &str,
        [left, right]: &[Node; 2],
    ) -> Result<(Operand, Operand)> {
        match (self.operand(left)?, self.operand(right)?) {
            (Operand::Path(left), Operand::Path(right)) if left == right => Err(invalid!(
                "The first operand must be distinct from the remaining operands for this operator \
                 or function; operator: {operator}, first operand: {left}"
            )),
            operands => Ok(operands),
        }
    }

    fn operand(&mut self, node: &Node) -> Result<Operand> {
        match node {
            Node::Path(path) => self.path(path).map(Operand::Path),
            Node::Placeholder(key) => self.value(key).map(Operand::Literal),
            Node::Call("size", arguments) => {
                let [argument] = arity("size", arguments)?;
                let inner = self.operand(argument)?;
                let has_size = |kind| !matches!(kind, Kind::N | Kind::Bool | Kind::Null);
                check_kinds("size", [inner.known_kind()], has_size)?;
                Ok(Operand::Size(Box::new(inner)))
            }
            Node::Call(function, _) => Err(misused(function)),
            _ => Err(not_an_operand()),
        }
    }

    fn action(&mut self, clause: &Clause) -> Result<Action> {
        let (operator, key) = match clause {
            Clause::Set(node) => return self.source(node).map(Action::Set),
            Clause::Remove => return Ok(Action::Remove),
            Clause::Add(key) => ("ADD", key),
            Clause::Delete(key) => ("DELETE", key),
        };
        let operand = self.value(key)?;
        let unsuitable = match (operator, operand.kind) {
            ("ADD", Kind::N | Kind::SS | Kind::NS | Kind::BS) => return Ok(Action::Add(operand)),
            (_, Kind::SS | Kind::NS | Kind::BS) => return Ok(Action::Delete(operand)),
            (_, Kind::S) => "STRING",
            (_, Kind::N) => "NUMBER",
            (_, Kind::B) => "BINARY",
            (_, Kind::Null) => "NULL",
            (_, Kind::Bool) => "BOOLEAN",
            (_, Kind::L) => "LIST",
            (_, Kind::M) => "MAP",
        };
        Err(invalid!(
            "Incorrect operand type for operator or function; operator: {operator}, \
             operand type: {unsuitable}, typeSet: ALLOWED_FOR_{operator}_OPERAND"
        ))
    }

    fn source(&mut self, node: &Node) -> Result<Source> {
        let (function, [left, right]) = match node {
            Node::Path(path) => return self.path(path).map(Source::Path),
            Node::Placeholder(key) => return self.value(key).map(Source::Literal),
            Node::Call(function, arguments) => (*function, arity(function, arguments)?),
            _ => return Err(not_an_operand()),
        };
        let operands = [self.source(left)?, self.source(right)?];
        let (wanted, combine): (Kind, fn(_) -> Source) = match function {
            "+" => (Kind::N, Source::Plus),
            "-" => (Kind::N, Source::Minus),
            "list_append" => (Kind::L, Source::ListAppend),
            _ => {
                let [Source::Path(path), fallback] = operands else {
                    return Err(needs_path(function));
                };
                return Ok(Source::IfNotExists(path, Box::new(fallback)));
            }
        };
        let kinds = operands.each_ref().map(|operand| match operand {
            Source::Literal(literal) => Some(literal.kind),
            _ => None,
        });
        check_kinds(function, kinds, |kind| kind == wanted)?;
        Ok(combine(Box::new(operands)))
    }

    fn path(&mut self, RawPath(attribute, steps): &RawPath) -> Result<Path> {
        let attribute = self.name(attribute)?;
        let steps = steps.iter().map(|step| match step {
            Step::Member(name) => self.name(name).map(Step::Member),
            Step::Element(index) => Ok(Step::Element(*index)),
        });
        Path::new(attribute, steps.collect::<Result<_>>()?)
    }

    fn name(&mut self, name: &Name) -> Result<Name> {
        if !name.starts_with('#') {
            return Ok(name.clone());
        }
        self.names.get(name).ok_or_else(|| {
            invalid!(
                "An expression attribute name used in the document path is not defined; \
                 attribute name: {name}"
            )
        })
    }

    fn value(&mut self, key: &Name) -> Result<Literal> {
        self.values.get(key).ok_or_else(|| {
            invalid!(
                "An expression attribute value used in expression is not defined; \
                 attribute value: {key}"
            )
        })
    }
}

fn arity<'n, const N: usize>(function: &str, arguments: &'n [Node]) -> Result<&'n [Node; N]> {
    arguments.try_into().map_err(|_| {
        invalid!(
            "Incorrect number of operands for operator or function; operator or function: \
             {function}, number of operands: {}",
            arguments.len()
        )
    })
}

/// Checks the operands whose kinds are known before any item is read.
fn check_kinds<const N: usize>(
    function: &str,
    kinds: [Option<Kind>; N],
    allowed: impl Fn(Kind) -> bool,
) -> Result<()> {
    match kinds.into_iter().flatten().find(|&kind| !allowed(kind)) {
        None => Ok(()),
        Some(kind) => Err(invalid!(
            "Incorrect operand type for operator or function; operator or function: {function}, \
             operand type: {kind}"
        )),
    }
}

fn needs_path(function: &str) -> Error {
    invalid!("Operator or function requires a document path; operator or function: {function}")
}

fn misused(function: &str) -> Error {
    invalid!(
        "The function is not allowed to be used this way in an expression; function: {function}"
    )
}

fn not_an_operand() -> Error {
    invalid!("Syntax error; a condition and an operand cannot stand in for each other")
}
