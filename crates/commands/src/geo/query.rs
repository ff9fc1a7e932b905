//! The arguments of the searches.

use collections::geo::{Point, Shape};
use collections::zset::{Order, ZSet};
use resp::{parse_f64, parse_i64};

use super::{parse_point, parse_unit};
use crate::{Args, CommandError};

const NO_SUCH_MEMBER: CommandError =
    CommandError::fixed("ERR could not decode requested zset member");
const BAD_COUNT: CommandError = CommandError::fixed("ERR COUNT must be > 0");
const ANY_WITHOUT_COUNT: CommandError =
    CommandError::fixed("ERR the ANY argument requires COUNT argument");

/// The center of a search in a set that does not exist, which finds nothing anywhere.
const ANYWHERE: Point = Point { longitude: 0.0, latitude: 0.0 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Radius { may_store: bool },
    RadiusByMember { may_store: bool },
    Search,
    SearchStore,
}

pub struct Query<'a> {
    pub shape: Shape,
    /// The meters in the unit of the distances that are replied or stored.
    pub unit: f64,
    pub options: Options<'a>,
}

#[derive(Default)]
pub struct Options<'a> {
    pub with_distance: bool,
    pub with_hash: bool,
    pub with_coordinates: bool,
    /// By distance.
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// The first `count` that are found will do, rather than the nearest.
    pub any: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distance: bool,
}

#[derive(Clone, Copy)]
enum Center {
    Member(Point),
    Given(Point),
}

/// In meters.
enum Area {
    Circle(f64),
    Box(f64, f64),
    Polygon(Vec<Point>),
}

/// With the meters in the unit that the client gave it in.
type Measured = (Area, f64);

impl<'a> Query<'a> {
    /// Reads what follows the keys. Members are looked up as they are met, as in Redis.
    pub fn parse(
        mut args: Args<'a>,
        command: Command,
        set: ZSet,
        destination: Option<&'a [u8]>,
    ) -> Result<Self, CommandError> {
        let mut options = Options { destination, ..Options::default() };
        let (mut center, mut area) = parse_fixed_part(&mut args, command, set)?.unzip();
        let is_search = center.is_none();
        let may_store = matches!(
            command,
            Command::Radius { may_store: true } | Command::RadiusByMember { may_store: true }
        );
        while let Some(word) = args.keyword() {
            let is_polygon = matches!(area, Some((Area::Polygon(_), _)));
            let may_place = is_search && !is_polygon;
            match (&*word, args.len(), center, &area) {
                (b"WITHDIST", ..) => options.with_distance = true,
                (b"WITHHASH", ..) => options.with_hash = true,
                (b"WITHCOORD", ..) => options.with_coordinates = true,
                (b"ANY", ..) => options.any = true,
                (b"ASC", ..) => options.order = Some(Order::Ascending),
                (b"DESC", ..) => options.order = Some(Order::Descending),
                (b"COUNT", 1.., ..) => {
                    let count = usize::try_from(args.parse::<i64>()?).ok();
                    options.count = Some(count.filter(|&count| count > 0).ok_or(BAD_COUNT)?);
                }
                (b"STORE" | b"STOREDIST", ..) if may_store => {
                    options.destination = Some(args.bytes()?);
                    options.stores_distance = &*word == b"STOREDIST";
                }
                (b"STOREDIST", ..) if command == Command::SearchStore => {
                    options.stores_distance = true
                }
                (b"FROMMEMBER", _, None | Some(Center::Member(_)), _) if may_place => {
                    center = Some(Center::Member(locate(set, args.bytes()?)?));
                }
                (b"FROMLONLAT", 2.., None | Some(Center::Given(_)), _) if may_place => {
                    center = Some(Center::Given(parse_point(&mut args)?));
                }
                (b"BYRADIUS", 2.., _, None | Some((Area::Circle(_), _))) if is_search => {
                    area = Some(parse_circle(&mut args)?);
                }
                (b"BYBOX", 3.., _, None | Some((Area::Box(..), _))) if is_search => {
                    area = Some(parse_box(&mut args)?);
                }
                (b"BYPOLYGON", 2.., None, None | Some((Area::Polygon(_), _))) => {
                    area = Some((parse_polygon(&mut args)?, 1.0));
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Self::complete(args.all()[0], command, center, area, options)
    }

    fn complete(
        name: &[u8],
        command: Command,
        center: Option<Center>,
        area: Option<Measured>,
        options: Options<'a>,
    ) -> Result<Self, CommandError> {
        if options.destination.is_some() && options.details() > 0 {
            let culprit = if command == Command::SearchStore {
                "GEOSEARCHSTORE"
            } else {
                "STORE option in GEORADIUS"
            };
            return Err(CommandError::new(format!(
                "ERR {culprit} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )));
        }
        let lacks = |choices: &[u8]| {
            CommandError::new(
                [b"ERR exactly one of ", choices, b" can be specified for ", name].concat(),
            )
        };
        let center = center.map(|(Center::Member(point) | Center::Given(point))| point);
        let (shape, unit) = match (center, area) {
            (_, Some((Area::Polygon(corners), unit))) => (Shape::Polygon(corners), unit),
            (None, _) => return Err(lacks(b"FROMMEMBER or FROMLONLAT")),
            (_, None) => return Err(lacks(b"BYRADIUS and BYBOX")),
            (Some(center), Some((Area::Circle(radius), unit))) => {
                (Shape::Circle { center, radius }, unit)
            }
            (Some(center), Some((Area::Box(width, height), unit))) => {
                (Shape::Box { center, width, height }, unit)
            }
        };
        if options.any && options.count.is_none() {
            return Err(ANY_WITHOUT_COUNT);
        }
        Ok(Self { shape, unit, options })
    }
}

impl Options<'_> {
    /// How many things the reply gives beside each member.
    pub fn details(&self) -> usize {
        usize::from(self.with_distance)
            + usize::from(self.with_hash)
            + usize::from(self.with_coordinates)
    }
}

/// The center and the radius, which the older commands take by position.
fn parse_fixed_part(
    args: &mut Args,
    command: Command,
    set: ZSet,
) -> Result<Option<(Center, Measured)>, CommandError> {
    Ok(Some(match command {
        Command::Search | Command::SearchStore => return Ok(None),
        Command::Radius { .. } => (Center::Given(parse_point(args)?), parse_circle(args)?),
        // Without a set, Redis checks neither the radius nor its unit.
        Command::RadiusByMember { .. } if set.is_empty() => {
            args.take(3);
            (Center::Member(ANYWHERE), (Area::Circle(0.0), 1.0))
        }
        Command::RadiusByMember { .. } => {
            (Center::Member(locate(set, args.bytes()?)?), parse_circle(args)?)
        }
    }))
}

fn locate(set: ZSet, member: &[u8]) -> Result<Point, CommandError> {
    if set.is_empty() {
        return Ok(ANYWHERE);
    }
    set.score(member).map(Point::from_score).ok_or(NO_SUCH_MEMBER)
}

fn parse_circle(args: &mut Args) -> Result<Measured, CommandError> {
    let radius = parse_length(args, "radius")?;
    if radius < 0.0 {
        return Err(CommandError::fixed("ERR radius cannot be negative"));
    }
    parse_unit(args).map(|unit| (Area::Circle(radius * unit), unit))
}

fn parse_box(args: &mut Args) -> Result<Measured, CommandError> {
    let (width, height) = (parse_length(args, "width")?, parse_length(args, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(CommandError::fixed("ERR height or width cannot be negative"));
    }
    parse_unit(args).map(|unit| (Area::Box(width * unit, height * unit), unit))
}

fn parse_length(args: &mut Args, name: &str) -> Result<f64, CommandError> {
    parse_f64(args.bytes()?).ok_or_else(|| CommandError::new(format!("ERR need numeric {name}")))
}

fn parse_polygon(args: &mut Args) -> Result<Area, CommandError> {
    let count = parse_i64(args.bytes()?).and_then(|count| i32::try_from(count).ok());
    let count = count.ok_or(CommandError::fixed("ERR invalid number of vertices"))?;
    if count < 3 || count as usize > args.len() / 2 {
        return Err(CommandError::fixed("ERR GEOSEARCH BYPOLYGON must have at least 3 vertices"));
    }
    (0..count).map(|_| parse_point(args)).collect::<Result<_, _>>().map(Area::Polygon)
}
