//! Places, kept in sorted sets.

use crate::command::{Command, command};
use crate::keys::{Finder, after, at};

pub(super) const COMMANDS: &[Command] = &[
    command("geoadd", -5, "3.2.0", "write denyoom @geo")
        .keys(&[at(1, "RW update")])
        .usage("key [NX|XX] [CH] (longitude:float latitude:float member)...")
        .summary("Adds members at coordinates, or moves them."),
    command("geodist", -4, "3.2.0", "readonly @geo")
        .keys(&[at(1, "RO access")])
        .usage("key member1 member2 [M|KM|FT|MI]")
        .summary("Measures the distance between two members."),
    command("geohash", -2, "3.2.0", "readonly @geo")
        .keys(&[at(1, "RO access")])
        .usage("key [member]...")
        .summary("Gives members' positions as geohash strings."),
    command("geopos", -2, "3.2.0", "readonly @geo")
        .keys(&[at(1, "RO access")])
        .usage("key [member]...")
        .summary("Gives members' coordinates."),
    command("georadius", -6, "3.2.0", "write denyoom @geo")
        .keys(&[
            at(1, "RO access"),
            after("STORE", 6, "OW update"),
            after("STOREDIST", 6, "OW update"),
        ])
        .finder(Finder::GeoStore)
        .usage(
            "key longitude:float latitude:float radius:float (M|KM|FT|MI) [WITHCOORD] [WITHDIST] \
             [WITHHASH] [(COUNT count:int) [ANY]] [ASC|DESC] [STORE key|STOREDIST key]",
        )
        .deprecated("6.2.0", "GEOSEARCH")
        .summary("Finds the members near a point, and can store them."),
    command("georadius_ro", -6, "3.2.10", "readonly @geo")
        .keys(&[at(1, "RO access")])
        .usage(
            "key longitude:float latitude:float radius:float (M|KM|FT|MI) [WITHCOORD] [WITHDIST] \
             [WITHHASH] [(COUNT count:int) [ANY]] [ASC|DESC]",
        )
        .deprecated("6.2.0", "GEOSEARCH")
        .summary("Finds the members near a point."),
    command("georadiusbymember", -5, "3.2.0", "write denyoom @geo")
        .keys(&[
            at(1, "RO access"),
            after("STORE", 5, "OW update"),
            after("STOREDIST", 5, "OW update"),
        ])
        .finder(Finder::GeoStore)
        .usage(
            "key member radius:float (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] [(COUNT \
             count:int) [ANY]] [ASC|DESC] [STORE key|STOREDIST key]",
        )
        .deprecated("6.2.0", "GEOSEARCH")
        .summary("Finds the members near another, and can store them."),
    command("georadiusbymember_ro", -5, "3.2.10", "readonly @geo")
        .keys(&[at(1, "RO access")])
        .usage(
            "key member radius:float (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] [(COUNT \
             count:int) [ANY]] [ASC|DESC]",
        )
        .deprecated("6.2.0", "GEOSEARCH")
        .summary("Finds the members near another."),
    command("geosearch", -7, "6.2.0", "readonly @geo")
        .keys(&[at(1, "RO access")])
        .usage(
            "key (FROMMEMBER member|FROMLONLAT longitude:float latitude:float) ((BYRADIUS \
             radius:float) (M|KM|FT|MI)|(BYBOX width:float) height:float (M|KM|FT|MI)) \
             [ASC|DESC] [(COUNT count:int) [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
        )
        .summary("Finds the members in a circle or box."),
    command("geosearchstore", -8, "6.2.0", "write denyoom @geo")
        .keys(&[at(1, "OW update"), at(2, "RO access")])
        .usage(
            "destination:key source:key (FROMMEMBER member|FROMLONLAT longitude:float \
             latitude:float) ((BYRADIUS radius:float) (M|KM|FT|MI)|(BYBOX width:float) \
             height:float (M|KM|FT|MI)) [ASC|DESC] [(COUNT count:int) [ANY]] [STOREDIST]",
        )
        .summary("Stores the result of GEOSEARCH."),
];
