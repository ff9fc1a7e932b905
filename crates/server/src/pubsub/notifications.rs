//! Keyspace notifications: events on keys, and on hash fields, as messages.

use config::KeyspaceEvents;
use keyspace::Notice;

use crate::shared::Shared;

impl Shared {
    pub fn publish_notice(&self, notice: &Notice, wanted: KeyspaceEvents) {
        let Notice { event, database, key, members } = notice;
        let (event, database) = (event.name.as_bytes(), database.to_string());
        let publish = |space: &str, name: &[&[u8]], payload: &[&[u8]]| {
            let prefix = ["__", space, "@", &database, "__:"].concat();
            self.publish(&[&[prefix.as_bytes()], name].concat().concat(), &payload.concat());
        };
        if wanted.contains(b'K') {
            publish("keyspace", &[key], &[event]);
        }
        if wanted.contains(b'E') {
            publish("keyevent", &[event], &[key]);
        }
        if members.is_empty() {
            return;
        }
        let sized = |bytes: &Vec<u8>| [format!("{}:", bytes.len()).as_bytes(), bytes].concat();
        let fields = Vec::from_iter(members.iter().map(sized)).join(&b',');
        if wanted.contains(b'S') {
            publish("subkeyspace", &[key], &[event, b"|", &fields]);
        }
        if wanted.contains(b'T') {
            publish("subkeyevent", &[event], &[&sized(key), b"|", &fields]);
        }
        // A line break parts the key from the field, so a key that holds one would be ambiguous.
        if wanted.contains(b'I') && !key.contains(&b'\n') {
            members
                .iter()
                .for_each(|field| publish("subkeyspaceitem", &[key, b"\n", field], &[event]));
        }
        if wanted.contains(b'V') {
            publish("subkeyspaceevent", &[event, b"|", key], &[&fields]);
        }
    }
}
