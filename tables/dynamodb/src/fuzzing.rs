//! For `larder-parsers`, and for this crate's own mutation test.

use serde_json::json;

use crate::expression::{Expressions, KeyCondition};
use crate::json::{Tape, Writer};
use crate::partiql;
use crate::value::{Item, ItemBuf, Literal, Value};

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[
    (
        "dynamodb-expression",
        expression,
        &[
            b"(s = :s OR NOT n BETWEEN :n AND :n) AND size(#m.l[1]) IN (:n, n) and (n) <> :s",
            b"attribute_type(m.l, :s) or contains(ss, :s) AND attribute_not_exists(#m)",
            b"s = :s AND begins_with(b, :s)",
            b"SET n = n - :n, m.l[7] = list_append(if_not_exists(x, :l), m.l) REMOVE m.l[0], b \
              ADD x :n, y :ss DELETE ss :ss",
            b"s, #m.l[1].x, m.l[0]",
        ],
    ),
    (
        "dynamodb-partiql",
        statement,
        &[
            b"SELECT a, b.c[1]['d'] FROM \"t\".\"i\" WHERE a IN [1, ?] AND NOT (b.c IS NOT MISSING \
              OR size(d) != 2.5e-3) AND begins_with(e, 'it''s') ORDER BY a DESC; -- end",
            b"INSERT INTO t VALUE {'a': <<1, -2>>, 'b': [true, NULL, {'c': ?}] /* note */}",
            b"UPDATE t SET a = (a + 1), b = list_append(b, [?]) SET c = set_add(c, <<'x'>>) \
              REMOVE d[0] WHERE k = 'x' RETURNING MODIFIED OLD *",
            b"EXISTS(SELECT * FROM t WHERE k = ? AND n BETWEEN 1 AND 2)",
        ],
    ),
    ("dynamodb-item", item, &[ITEM]),
];

const ITEM: &[u8] = br#"{"s":{"S":"a\"\u00e9"},"n":{"N":"-012.50e-3"},"b":{"B":"AAE="},
    "ss":{"SS":["b","S"]},"ns":{"NS":["9e125","0.1"]},"t":{"BOOL":true},
    "m":{"M":{"l":{"L":[{"NULL":true},{"M":{"x":{"BS":["/w=="]}}}]}}}}"#;

fn decoded(json: &[u8]) -> Option<ItemBuf> {
    ItemBuf::decode(Tape::parse(json).ok()?.root().ok()?).ok()
}

/// An item is stored in one way only, so printing and parsing it must give the same bytes.
fn assert_canonical(item: Item) {
    let mut out = Writer::default();
    out.key("Item").item(item);
    let printed = out.finish();
    let tape = Tape::parse(&printed).unwrap();
    let again = ItemBuf::decode(tape.root().unwrap().object_or_empty("Item").unwrap()).unwrap();
    assert_eq!(again.as_item(), item);
}

fn item(input: &[u8]) {
    decoded(input).inspect(|item| assert_canonical(item.as_item()));
}

/// Tries the text as each kind of expression, and applies whatever it is.
fn expression(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let request = json!({
        "FilterExpression": text,
        "UpdateExpression": text,
        "ProjectionExpression": text,
        "ExpressionAttributeNames": { "#m": "m" },
        "ExpressionAttributeValues": {
            ":s": { "S": "S" }, ":n": { "N": "2" }, ":ss": { "SS": ["S"] }, ":l": { "L": [] },
        },
    });
    let (request, stored) = (request.to_string(), decoded(ITEM).unwrap());
    let (tape, item) = (Tape::parse(request.as_bytes()).unwrap(), stored.as_item());
    let mut expressions = Expressions::of(tape.root().unwrap()).unwrap();
    if let Ok(Some(condition)) = expressions.condition("FilterExpression") {
        condition.holds(item);
        _ = KeyCondition::split(condition);
    }
    if let Ok(Some(projection)) = expressions.projection() {
        assert_canonical(projection.project(item).as_item());
    }
    if let Ok(Some(update)) = expressions.update()
        && let Ok(updated) = update.apply(item)
    {
        assert_canonical(updated.as_item());
        assert_canonical(update.written(updated.as_item()).as_item());
    }
}

fn statement(input: &[u8]) {
    let marks = input.iter().filter(|&&byte| byte == b'?').count();
    let parameters = vec![Literal::from(Value::NULL); marks];
    _ = partiql::parse(&String::from_utf8_lossy(input), parameters);
}
