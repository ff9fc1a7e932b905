//! Made-up JSON of the kinds that applications cache, for measuring compression.
//!
//! Identifiers, numbers and times are random. Text is drawn from 5,000 invented words, with the
//! frequencies of a natural language.

use fastrand::Rng;

const WORDS: f64 = 5000.0;
const STATES: [&str; 6] = ["pending", "active", "shipped", "cancelled", "archived", "failed"];

pub struct Documents(Rng);

impl Documents {
    pub fn with_seed(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    /// An order, a product, a profile or an article, of 0.5 to 4 KB.
    pub fn varied(&mut self) -> String {
        type Part = fn(&mut Documents) -> String;
        let kinds: [(&str, &str, Part); 4] = [
            ("order", "lines", Self::order_line),
            ("product", "reviews", Self::review),
            ("profile", "activity", Self::event),
            ("article", "paragraphs", Self::paragraph),
        ];
        let ((kind, list, part), len) = (kinds[self.0.usize(..4)], self.0.usize(512..3600));
        let (id, title, at, owner) = (self.uuid(), self.text(5), self.time(), self.session());
        let mut text = format!(
            r#"{{"id":"{id}","type":"{kind}","title":"{title}","updated_at":"{at}","owner":{owner},"{list}":[{}"#,
            part(self)
        );
        while text.len() < len {
            text = text + "," + &part(self);
        }
        text + "]}"
    }

    /// About 170 bytes, always with the same fields.
    pub fn session(&mut self) -> String {
        let (user, name, domain, state) =
            (self.0.u32(..10_000_000), self.word(), self.word(), self.state());
        let (at, visits, is_admin) = (self.time(), self.0.u32(..500), self.0.u8(..20) == 0);
        format!(
            r#"{{"user_id":{user},"email":"{name}@{domain}.example","status":"{state}","locale":"en-US","last_seen_at":"{at}","visit_count":{visits},"is_admin":{is_admin}}}"#
        )
    }

    fn order_line(&mut self) -> String {
        let (sku, name, state) = (self.0.u32(..), self.text(3), self.state());
        let (quantity, price) = (self.0.u8(1..10), f64::from(self.0.u32(..50_000)) / 100.0);
        format!(
            r#"{{"sku":"SKU-{sku:08X}","name":"{name}","quantity":{quantity},"unit_price":{price},"currency":"EUR","status":"{state}"}}"#
        )
    }

    fn review(&mut self) -> String {
        let (author, rating, at, text) = (self.word(), self.0.u8(1..6), self.time(), self.text(15));
        format!(r#"{{"author":"{author}","rating":{rating},"created_at":"{at}","text":"{text}"}}"#)
    }

    fn event(&mut self) -> String {
        let (id, at, path, millis) = (self.uuid(), self.time(), self.word(), self.0.u32(..3000));
        let address = std::net::Ipv4Addr::from(self.0.u32(..));
        format!(
            r#"{{"event_id":"{id}","timestamp":"{at}","ip":"{address}","path":"/api/v2/{path}","duration_ms":{millis}}}"#
        )
    }

    fn paragraph(&mut self) -> String {
        format!(r#"{{"style":"body","text":"{}."}}"#, self.text(35))
    }

    fn text(&mut self, words: usize) -> String {
        Vec::from_iter((0..words).map(|_| self.word())).join(" ")
    }

    /// Common words are short.
    fn word(&mut self) -> String {
        let rank = WORDS.powf(self.0.f64()) as u64;
        let mut spelling = Rng::with_seed(rank);
        let letters = [&b"tnshrdlcmwfgypbvk"[..], b"eaoiu"].into_iter().cycle();
        let len = 2 + rank.ilog2() as usize / 2 + spelling.usize(..2);
        letters.take(len).map(|among| char::from(among[spelling.usize(..among.len())])).collect()
    }

    fn state(&mut self) -> &'static str {
        STATES[self.0.usize(..STATES.len())]
    }

    fn uuid(&mut self) -> String {
        let mut digits = |count| String::from_iter((0..count).map(|_| self.0.digit(16)));
        format!("{}-{}-4{}-a{}-{}", digits(8), digits(4), digits(3), digits(3), digits(12))
    }

    fn time(&mut self) -> String {
        let [month, day, hour, minute, second] =
            [1..13, 1..29, 0..24, 0..60, 0..60].map(|range| self.0.u8(range));
        format!("2026-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z")
    }
}
