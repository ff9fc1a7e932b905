use serde_json::{Value, json};

use crate::{Rig, assert_refused, item, key};

impl Rig {
    fn run(&self, statement: &str) -> Result<Value, String> {
        let reply = self.call("ExecuteStatement", json!({ "Statement": statement }));
        reply.map(|reply| reply["Items"].clone())
    }

    /// The keys that a `SELECT` finds, two at a time.
    fn keys(&self, clauses: &str) -> String {
        let mut request = json!({ "Statement": format!("SELECT * FROM {clauses}"), "Limit": 2 });
        let mut keys = Vec::new();
        loop {
            let page = self.ok("ExecuteStatement", request.clone());
            let items = page["Items"].as_array().unwrap().iter();
            keys.extend(items.map(|it| format!("{}{}", it["pk"]["S"], it["sk"]["N"])));
            request["NextToken"] = page["NextToken"].clone();
            if page["NextToken"].is_null() {
                return keys.join(" ").replace('"', "");
            }
        }
    }
}

fn filled() -> Rig {
    let rig = Rig::new();
    for (pk, sk) in [('a', 1), ('a', 2), ('a', 3), ('b', 1), ('b', 2), ('c', 1)] {
        let who = if sk == 2 { ", 'who': 'ada'" } else { "" };
        rig.run(&format!("INSERT INTO things VALUE {{'pk': '{pk}', 'sk': {sk}{who}}}")).unwrap();
    }
    rig
}

#[test]
fn select_pages_through_the_partitions_that_it_names() {
    let rig = filled();
    assert_eq!(rig.keys("things WHERE pk IN ['c', 'a', 'c']"), "a1 a2 a3 c1");
    assert_eq!(rig.keys("things WHERE pk = 'a' AND sk >= 2 ORDER BY sk DESC"), "a3 a2");
    assert_eq!(rig.keys("things WHERE pk = 'a' OR pk = 'b' ORDER BY pk DESC"), "b2 b1 a3 a2 a1");
    assert_eq!(rig.keys("things WHERE (pk = 'a' AND sk = 3) OR (pk = 'b' AND sk = 1)"), "a3 b1");
    assert_eq!(rig.keys("things WHERE sk NOT BETWEEN 1 AND 2 AND who IS MISSING"), "a3");
    assert_eq!(rig.keys(r#""things"."owners" WHERE who = 'ada' AND pk != 'a'"#), "b2");
    assert_eq!(rig.keys("things WHERE pk IN ['b'] AND who IS NOT STRING"), "b1");
    assert_refused(rig.run("SELECT * FROM things.owners WHERE who = 'a' AND n = 1"), "not project");
    assert_refused(rig.run("SELECT * FROM things ORDER BY sk"), "hash key condition");
    let stray = json!({ "Statement": "SELECT * FROM things WHERE pk = 'a'", "NextToken": "AQ==" });
    rig.refuses("ExecuteStatement", stray, "NextToken is not valid");
}

#[test]
fn update_and_delete_need_a_whole_key_and_return_what_is_asked() {
    let (rig, a1) = (filled(), "WHERE pk = 'a' AND sk = 1");
    rig.run(&format!("UPDATE things SET n = 1, l = [0] SET s = <<'x'>> {a1}")).unwrap();
    let update = format!(
        "UPDATE things SET n = n - -2, l = list_append(l, ['it''s']) \
         SET s = set_add(s, <<'y'>>) {a1} RETURNING MODIFIED NEW *"
    );
    let l = json!({ "L": [{ "N": "0" }, { "S": "it's" }] });
    let modified = json!([{ "n": { "N": "3" }, "l": l, "s": { "SS": ["x", "y"] } }]);
    assert_eq!(rig.run(&update).unwrap(), modified);
    let column = rig.run(&format!("SELECT l[1] FROM things {a1}")).unwrap();
    assert_eq!(column, json!([{ "l[1]": { "S": "it's" } }]));

    assert_refused(rig.run("UPDATE things SET n = 1 WHERE pk = 'a'"), "mandatory equality");
    assert_refused(
        rig.run("UPDATE things SET n = 1 WHERE pk = 'z' AND sk = 1"),
        "ConditionalCheck",
    );
    assert_refused(rig.run(&format!("DELETE FROM things {a1} AND n = 4")), "ConditionalCheck");
    let delete = "DELETE FROM things WHERE pk = 'c' AND sk = 1 RETURNING ALL OLD *";
    assert_eq!(rig.run(delete).unwrap(), json!([key("c", 1)]));
    assert_eq!(rig.run(delete).unwrap(), json!([]));
}

#[test]
fn a_parameter_stays_a_value() {
    let (rig, hostile) = (Rig::new(), json!({ "S": "'} --?" }));
    let insert = "INSERT INTO things VALUE {'pk': 'a', 'sk': 1, 'v?': ?}";
    rig.ok("ExecuteStatement", json!({ "Statement": insert, "Parameters": [hostile] }));
    assert_eq!(rig.run("SELECT * FROM things").unwrap(), json!([item("a", 1, "v?", hostile)]));
    assert_refused(rig.run(insert), "Number of parameters");
}

#[test]
fn exists_guards_a_transaction() {
    let rig = filled();
    let guarded = |who| {
        let guard = format!("EXISTS(SELECT * FROM things WHERE pk='a' AND sk=2 AND who='{who}')");
        let delete = "DELETE FROM things WHERE pk = 'c' AND sk = 1";
        json!({ "TransactStatements": [{ "Statement": delete }, { "Statement": guard }] })
    };
    rig.refuses("ExecuteTransaction", guarded("grace"), "[None, ConditionalCheckFailed]");
    assert_eq!(rig.keys("things WHERE pk = 'c'"), "c1");
    rig.ok("ExecuteTransaction", guarded("ada"));
    assert_eq!(rig.keys("things WHERE pk = 'c'"), "");
}
