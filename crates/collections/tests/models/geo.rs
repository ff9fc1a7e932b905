use std::collections::BTreeSet;
use std::ops::ControlFlow;

use fastrand::Rng;
use larder_collections::geo::{Point, Shape, search};
use larder_collections::zset::{LargeZSet, Limits, Scored};
use larder_collections::{Collection, Entry, StoredMut};

fn near(rng: &mut Rng, center: Point, degrees: f64) -> Point {
    let mut stray = || (rng.f64() * 2.0 - 1.0) * degrees;
    Point {
        longitude: (center.longitude + stray() + 540.0).rem_euclid(360.0) - 180.0,
        latitude: (center.latitude + stray()).clamp(-85.0, 85.0),
    }
}

#[test]
fn a_score_keeps_a_place_to_within_a_meter() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..1000 {
        let point = near(rng, Point { longitude: 0.0, latitude: 0.0 }, 180.0);
        assert!(point.distance_to(Point::from_score(point.to_score())) < 1.0);
    }
}

#[test]
fn a_search_finds_what_measuring_every_member_finds() {
    let rng = &mut Rng::with_seed(2);
    let members: Vec<_> = (0..2000u16).map(u16::to_be_bytes).collect();
    let places = [
        (13.4, 52.5, 0.01),
        (179.99, -16.0, 1.0),
        (0.0, 0.0, 30.0),
        (-70.0, 78.0, 2.0),
        // A few of the finest cells.
        (-3.7, 40.4, 0.0001),
        (-180.0, -33.0, 0.0001),
    ];
    for (longitude, latitude, degrees) in places {
        let area = Point { longitude, latitude };
        let mut items: Vec<_> = members
            .iter()
            .map(|member| Scored { score: near(rng, area, degrees).to_score(), member })
            .collect();
        let mut entry = Entry::empty::<LargeZSet>(b"places");
        LargeZSet::view_mut(StoredMut::new(&mut entry).unwrap())
            .assign(&mut items, Limits::default());
        for _ in 0..25 {
            let (center, radius) = (near(rng, area, degrees), rng.f64() * degrees * 100_000.0);
            let find = |nearest| {
                let mut found = BTreeSet::new();
                let set = LargeZSet::view(entry.stored().unwrap());
                search(set, &Shape::Circle { center, radius }, nearest, |hit| {
                    assert!(found.insert(hit.item));
                    ControlFlow::Continue(())
                });
                found
            };
            let meters = |item: &Scored| center.distance_to(Point::from_score(item.score));
            let mut inside = Vec::from_iter(items.iter().filter(|item| meters(item) <= radius));
            assert!(find(None).iter().eq(inside.iter().copied()), "{center:?} {radius}");

            let count = rng.usize(1..40);
            let found = find(Some(count));
            inside.sort_by(|a, b| meters(a).total_cmp(&meters(b)));
            let reach = inside.get(count - 1).map_or(radius, |last| meters(last));
            assert!(inside.iter().all(|item| found.contains(item) || meters(item) > reach));
            assert!(found.iter().all(|item| meters(item) <= radius));
            assert!(inside.len() < 1000 || found.len() < inside.len() / 2, "{center:?} {radius}");
        }
    }
}
