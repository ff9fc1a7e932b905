use larder_json::{Budget, Condition, Json, Path, Tree};

use crate::{parse, random_document, random_path, select, show};

fn path(text: &str) -> std::rc::Rc<Path> {
    Path::parse(text.as_bytes()).unwrap()
}

#[test]
fn overlapping_changes_keep_the_count_of_memory_exact() {
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..1000 {
        let mut tree = Tree::from(parse(&random_document(&mut rng, 4)));
        for _ in 0..10 {
            let (path, value) =
                (path(&random_path(&mut rng)), parse(&random_document(&mut rng, 2)));
            let mut budget = Budget::default();
            let mut query = budget.query(tree.root());
            let targets = query.targets(&path).unwrap();
            let placement = query.placement(&path, &value, Condition::Always).ok().flatten();
            match (rng.u8(..8), placement) {
                (0, Some(placement)) => tree.set(placement, value),
                (1, Some(placement)) => tree.merge(placement, value),
                (2, _) => drop(tree.insert(&targets, Some(0), &[value])),
                (3, _) => drop(tree.pop(&targets, rng.i64(-3..3))),
                (4, _) => drop(tree.trim(&targets, rng.i64(-3..3), rng.i64(-3..3))),
                (5, _) => drop(tree.extend_strings(&targets, "a suffix of 20 bytes")),
                (6, _) => _ = tree.clear(&targets),
                _ => _ = tree.remove(&targets),
            }
            assert_eq!(tree.memory_usage(), tree.root().memory_usage(), "{}", path.text());
        }
    }
}

#[test]
fn removing_takes_exactly_the_matches() {
    fn without_marks(value: &mut serde_json::Value) {
        if let Some(items) = value.as_array_mut() {
            items.retain(|item| item != "mark");
            items.iter_mut().for_each(without_marks);
        } else if let Some(members) = value.as_object_mut() {
            members.retain(|_, member| member != "mark");
            members.values_mut().for_each(without_marks);
        }
    }
    let (mut rng, mark) = (fastrand::Rng::with_seed(5), parse(r#""mark""#));
    for _ in 0..3000 {
        let (root, path) = (parse(&random_document(&mut rng, 3)), path(&random_path(&mut rng)));
        let (mut marked, mut tree) = (Tree::from(root.clone()), Tree::from(root.clone()));
        let mut budget = Budget::default();
        let mut query = budget.query(&root);
        if let Some(placement) = query.placement(&path, &mark, Condition::IfPresent).unwrap() {
            marked.set(placement, mark.clone());
        }
        let removed = tree.remove(&query.targets(&path).unwrap());
        assert_eq!(removed, show(marked.root()).matches("mark").count());
        let mut expected = serde_json::from_str(&show(marked.root())).unwrap();
        without_marks(&mut expected);
        assert_eq!(show(tree.root()), expected.to_string(), "{} in {}", path.text(), show(&root));
    }
}

#[test]
fn a_value_that_matches_twice_changes_once() {
    let mut tree = Tree::from(parse("[[1],[2,3]]"));
    let targets = Budget::default().query(tree.root()).targets(&path("$[1,0,1,-2]")).unwrap();
    assert_eq!(tree.insert(&targets, None, &[Json::Null]), [Some(3), Some(2)]);
    assert_eq!(select(tree.root(), "$.*").unwrap(), "[[1,null],[2,3,null]]");
}
