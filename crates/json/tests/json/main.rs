mod changes;
mod limits;
mod paths;
mod values;

use json::{Budget, Json, JsonError, Path};
use larder_json as json;

fn parse(text: &str) -> Json {
    Json::parse(text.as_bytes()).unwrap()
}

fn show(value: &Json) -> String {
    String::from_utf8(value.to_text()).unwrap()
}

/// The matches, as a JSON array.
fn select(document: &Json, path: &str) -> Result<String, JsonError> {
    let matches = Budget::default().query(document).select(&*Path::parse(path.as_bytes())?)?;
    Ok(show(&Json::Array(matches.into_iter().cloned().collect())))
}

fn random_document(rng: &mut fastrand::Rng, levels: usize) -> String {
    let child = |rng: &mut fastrand::Rng| random_document(rng, levels - 1);
    let count = if levels == 1 && rng.u8(..8) == 0 { 30 } else { rng.usize(..5) };
    match rng.u8(..if levels == 0 { 4 } else { 12 }) {
        0 => rng.choice(["null", "true", "false", "1.0", "1.5"]).unwrap().to_owned(),
        1 | 2 => rng.i8(-1..3).to_string(),
        3 => format!("\"{}\"", "ab".repeat(rng.choice([0, 1, 20]).unwrap())),
        4..8 => format!("[{}]", (0..count).map(|_| child(rng)).collect::<Vec<_>>().join(",")),
        _ => {
            let member = |_| {
                let name = char::from(b'a' + rng.u8(..count.min(26) as u8));
                format!("\"{name}\":{}", child(rng))
            };
            format!("{{{}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
        }
    }
}

fn random_path(rng: &mut fastrand::Rng) -> String {
    let segments = ".a .b .* [*] [0] [-1] [1:] [::-1] [:3:2] [-9:9] [2:0:-1] [::0] ..a ..* ..[0] \
        [?@.a] [?!@.b] [?@==1] [?@!=1] [?@>0&&@<2] [?@.a<=1||@[0]=='ab'] [?length(@)>1] \
        [?count(@.*)==2] [?@==$.a] [?search(@,'ba')] [?match(@,'ab')] [0,-1] ['b','a']";
    let segments: Vec<_> = segments.split(' ').collect();
    (0..rng.usize(1..4)).fold("$".to_owned(), |path, _| path + rng.choice(&segments).unwrap())
}
