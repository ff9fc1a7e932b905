//! A stream's definition. It is kept in the catalog apart from its table's, which it outlives.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use store::{Catalog, Edit, FeedSpec, Micros};

use super::{Definition, KeySchema, SECOND, decode, encode};
use crate::error::{Fault, Result};

const RETENTION: Duration = Duration::from_secs(24 * 3600);
const SETTING_PREFIX: &str = "stream/";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub table: String,
    pub key: KeySchema,
    pub view: View,
    pub created: Micros,
    pub closed: Option<Micros>,
}

/// Which images of an item a record carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub old: bool,
    pub new: bool,
}

impl View {
    /// Indexed by one bit for the old image and two for the new.
    pub const NAMES: [&str; 4] = ["KEYS_ONLY", "OLD_IMAGE", "NEW_IMAGE", "NEW_AND_OLD_IMAGES"];

    pub fn named(name: &str) -> Option<View> {
        let bits = View::NAMES.iter().position(|&known| known == name)?;
        Some(View { old: bits & 1 != 0, new: bits & 2 != 0 })
    }

    pub fn name(self) -> &'static str {
        View::NAMES[usize::from(self.old) + 2 * usize::from(self.new)]
    }
}

impl Stream {
    /// A stream for `table` whose label no earlier one has, however quickly they are made.
    pub fn begin(
        catalog: &Catalog<Definition>,
        table: &str,
        key: &KeySchema,
        view: View,
        now: Micros,
    ) -> Stream {
        let mut stream =
            Stream { table: table.into(), key: key.clone(), view, created: now, closed: None };
        while catalog.setting(&stream.setting()).is_some() {
            stream.created += SECOND / 1000;
        }
        stream
    }

    /// `path` is what follows `:table/` in a stream's ARN.
    pub fn find(catalog: &Catalog<Definition>, path: &str, now: Micros) -> Result<Option<Stream>> {
        let Some(stored) = catalog.setting(&format!("{SETTING_PREFIX}{path}")) else {
            return Ok(None);
        };
        Ok(Some(Stream::decode(&stored)?).filter(|stream| !stream.has_lapsed(now)))
    }

    /// In order of ARN, with those that have lapsed.
    pub fn all(catalog: &Catalog<Definition>) -> Result<Vec<Stream>> {
        catalog.settings(SETTING_PREFIX).iter().map(|(_, stored)| Stream::decode(stored)).collect()
    }

    /// Records this stream, and forgets those that have lapsed.
    pub fn save(
        &self,
        catalog: &Catalog<Definition>,
        edit: &mut Edit<Definition>,
        now: Micros,
    ) -> Result<()> {
        for lapsed in Stream::all(catalog)?.iter().filter(|stream| stream.has_lapsed(now)) {
            edit.unset(lapsed.setting());
            edit.remove_feed(&lapsed.path());
        }
        edit.set(self.setting(), encode(self));
        Ok(())
    }

    /// Whether it has been closed for so long that all of its records are gone.
    pub fn has_lapsed(&self, now: Micros) -> bool {
        self.closed.is_some_and(|closed| now - closed > RETENTION.as_secs() as Micros * SECOND)
    }

    pub fn label(&self) -> String {
        let created = jiff::Timestamp::from_microsecond(self.created).unwrap_or_default();
        created.strftime("%Y-%m-%dT%H:%M:%S%.3f").to_string()
    }

    /// What follows `:table/` in its ARN, and the name of its feed.
    pub fn path(&self) -> String {
        format!("{}/stream/{}", self.table, self.label())
    }

    pub(super) fn feed(&self) -> FeedSpec {
        let View { old, new } = self.view;
        FeedSpec { name: self.path(), retention: RETENTION, old_rows: old, new_rows: new }
    }

    fn setting(&self) -> String {
        format!("{SETTING_PREFIX}{}", self.path())
    }

    fn decode(stored: &[u8]) -> Result<Stream> {
        decode(stored).map_err(|why| Fault::InternalServerError.saying(why))
    }
}
