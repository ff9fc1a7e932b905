//! `$text`: words, their stems, and how well a document matches them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

use crate::{Doc, Result, Value, code, fail};

/// `None` neither stems nor drops any word.
type Language = Option<Algorithm>;

const LANGUAGES: [(&str, &str, Language); 16] = [
    ("none", "none", None),
    ("danish", "da", Some(Algorithm::Danish)),
    ("dutch", "nl", Some(Algorithm::Dutch)),
    ("english", "en", Some(Algorithm::English)),
    ("finnish", "fi", Some(Algorithm::Finnish)),
    ("french", "fr", Some(Algorithm::French)),
    ("german", "de", Some(Algorithm::German)),
    ("hungarian", "hu", Some(Algorithm::Hungarian)),
    ("italian", "it", Some(Algorithm::Italian)),
    ("norwegian", "nb", Some(Algorithm::Norwegian)),
    ("portuguese", "pt", Some(Algorithm::Portuguese)),
    ("romanian", "ro", Some(Algorithm::Romanian)),
    ("russian", "ru", Some(Algorithm::Russian)),
    ("spanish", "es", Some(Algorithm::Spanish)),
    ("swedish", "sv", Some(Algorithm::Swedish)),
    ("turkish", "tr", Some(Algorithm::Turkish)),
];

const ENGLISH_STOP_WORDS: &str = "a about above after again against all am an and any are aren't \
    as at be because been before being below between both but by can can't cannot could couldn't did \
    didn't do does doesn't doing don't down during each few for from further had hadn't has hasn't \
    have haven't having he he'd he'll he's her here here's hers herself him himself his how how's i \
    i'd i'll i'm i've if in into is isn't it it's its itself let's me more most mustn't my myself no \
    nor not of off on once only or other ought our ours ourselves out over own same shan't she she'd \
    she'll she's should shouldn't so some such than that that's the their theirs them themselves then \
    there there's these they they'd they'll they're they've this those through to too under until up \
    very was wasn't we we'd we'll we're we've were weren't what what's when when's where where's which \
    while who who's whom why why's with won't would wouldn't you you'd you'll you're you've your yours \
    yourself yourselves";

fn language(name: &str) -> Option<Language> {
    let is_named = |entry: &&(&str, &str, Language)| {
        name.eq_ignore_ascii_case(entry.0) || name.eq_ignore_ascii_case(entry.1)
    };
    LANGUAGES.iter().find(is_named).map(|entry| entry.2)
}

pub fn is_language(name: &str) -> bool {
    language(name).is_some()
}

/// Which differences between letters count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sensitivity {
    case: bool,
    diacritics: bool,
}

impl Sensitivity {
    fn fold(self, text: &str) -> String {
        let text = if self.case { text.into() } else { text.to_lowercase() };
        if self.diacritics || text.is_ascii() {
            text
        } else {
            text.nfd().filter(|&next| !is_diacritic(next)).nfc().collect()
        }
    }

    /// The stems of the words in `text`, without the stop words.
    fn stems(self, text: &str, language: Language) -> impl Iterator<Item = String> {
        static STOP_WORDS: LazyLock<HashSet<&str>> =
            LazyLock::new(|| ENGLISH_STOP_WORDS.split(' ').collect());
        let is_english = language == Some(Algorithm::English);
        let is_delimiter = move |next: char| match next {
            '\'' => !is_english,
            '_' => false,
            '\0' => true,
            _ => {
                next.is_whitespace()
                    || next.is_ascii_punctuation()
                    || matches!(next, '¡' | '«' | '»' | '¿' | '\u{2010}'..='\u{205e}' | '\u{3001}'..='\u{3003}')
            }
        };
        let words = text.split(is_delimiter).filter(|word| !word.is_empty());
        words.filter(move |word| !is_english || !STOP_WORDS.contains(&*word.to_lowercase())).map(
            move |word| {
                // Stemmers need the accents.
                let word = Sensitivity { diacritics: true, ..self }.fold(word);
                self.fold(
                    &language.map_or(word.as_str().into(), |language| {
                        Stemmer::create(language).stem(&word)
                    }),
                )
            },
        )
    }
}

fn is_diacritic(character: char) -> bool {
    matches!(character, '\u{300}'..='\u{36f}')
}

/// What a text index covers.
#[derive(Clone, Debug)]
pub struct Index(Arc<Fields>);

#[derive(Debug)]
struct Fields {
    weights: BTreeMap<String, f64>,
    language: Language,
    language_field: String,
}

impl Index {
    pub fn parse(spec: Doc) -> Result<Index> {
        let weights = spec.get("weights").as_document().unwrap_or(Doc::EMPTY).iter();
        let name = spec.get("default_language").as_str().unwrap_or("english");
        let Some(language) = language(name) else {
            fail!(code::CANNOT_CREATE_INDEX, "default_language is not valid: {name}")
        };
        Ok(Index(Arc::new(Fields {
            weights: weights
                .map(|(path, weight)| (path.into(), weight.as_f64().unwrap_or(1.0)))
                .collect(),
            language,
            language_field: spec.get("language_override").as_str().unwrap_or("language").into(),
        })))
    }

    /// Each stem in the document, with its score.
    pub fn terms(&self, doc: Doc) -> Result<Vec<(String, f64)>> {
        let mut scores = BTreeMap::<String, f64>::new();
        for (text, language, weight) in self.texts(doc)? {
            let mut counts = BTreeMap::<String, i32>::new();
            Sensitivity::default()
                .stems(text, language)
                .for_each(|stem| *counts.entry(stem).or_default() += 1);
            let words: i32 = counts.values().sum();
            for (stem, count) in counts {
                // Each repetition is worth half the last, and a word counts more in a short text.
                let frequency = 2.0 - 0.5_f64.powi(count - 1);
                let share = 0.5 * f64::from(count) / f64::from(words) + 0.5;
                let bonus = if text.eq_ignore_ascii_case(&stem) { 1.1 } else { 1.0 };
                *scores.entry(stem).or_default() += weight * frequency * share * bonus;
            }
        }
        Ok(scores.into_iter().collect())
    }

    /// The strings that the index covers, with their languages and weights.
    fn texts<'d>(&self, doc: Doc<'d>) -> Result<Vec<(&'d str, Language, f64)>> {
        let mut texts = Vec::new();
        self.0.gather(Value::Document(doc), "", self.0.language, &mut texts)?;
        Ok(texts)
    }
}

impl Fields {
    fn gather<'d>(
        &self,
        value: Value<'d>,
        path: &str,
        outer: Language,
        texts: &mut Vec<(&'d str, Language, f64)>,
    ) -> Result<()> {
        let wildcard = self.weights.get("$**");
        if wildcard.is_none() && !self.weights.keys().any(|covered| covered.starts_with(path)) {
            return Ok(());
        }
        match value {
            Value::String(text) => texts
                .extend(self.weights.get(path).or(wildcard).map(|&weight| (text, outer, weight))),
            Value::Array(items) => {
                items.values().try_for_each(|item| self.gather(item, path, outer, texts))?
            }
            Value::Document(doc) => {
                let inner = match doc.get(&self.language_field) {
                    Value::Missing => outer,
                    Value::String(name) => match language(name) {
                        Some(language) => language,
                        None => fail!(17262, "language override unsupported: {name}"),
                    },
                    _ => fail!(
                        17261,
                        "found language override field in document with non-string value"
                    ),
                };
                for (name, value) in doc.iter().filter(|field| field.0 != self.language_field) {
                    let path = if path.is_empty() { name.into() } else { format!("{path}.{name}") };
                    self.gather(value, &path, inner, texts)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The operand of `$text`.
#[derive(Clone, Debug)]
pub struct Search {
    text: String,
    language: Option<Language>,
    sensitivity: Sensitivity,
}

impl Search {
    pub(crate) fn parse(spec: Value) -> Result<Search> {
        let Value::Document(spec) = spec else { fail!(code::BAD_VALUE, "$text expects an object") };
        if !spec.has("$search") {
            fail!(code::NO_SUCH_KEY, "Missing expected field \"$search\"");
        }
        let mut search =
            Search { text: String::new(), language: None, sensitivity: Sensitivity::default() };
        for field in spec.iter() {
            match field {
                ("$search", Value::String(text)) => search.text = text.into(),
                ("$language", Value::String(name)) if is_language(name) => {
                    search.language = language(name)
                }
                ("$language", Value::String(name)) => {
                    fail!(code::BAD_VALUE, "unsupported language: \"{name}\"")
                }
                ("$caseSensitive", Value::Bool(flag)) => search.sensitivity.case = flag,
                ("$diacriticSensitive", Value::Bool(flag)) => search.sensitivity.diacritics = flag,
                (
                    name @ ("$search" | "$language" | "$caseSensitive" | "$diacriticSensitive"),
                    value,
                ) => {
                    fail!(
                        code::TYPE_MISMATCH,
                        "\"{name}\" had the wrong type: {}",
                        value.type_name()
                    )
                }
                (name, _) => fail!(code::BAD_VALUE, "extra field in $text: {name}"),
            }
        }
        Ok(search)
    }
}

/// A search, as one index reads it.
#[derive(Debug)]
pub struct Query {
    index: Index,
    sensitivity: Sensitivity,
    terms: Vec<String>,
    wanted: Clauses,
    negated: Clauses,
}

#[derive(Debug, Default)]
struct Clauses {
    stems: HashSet<String>,
    phrases: Vec<String>,
}

impl Query {
    pub(crate) fn new(search: &Search, index: &Index) -> Query {
        let (sensitivity, language) =
            (search.sensitivity, search.language.unwrap_or(index.0.language));
        let (mut terms, mut wanted, mut negated) =
            (Vec::new(), Clauses::default(), Clauses::default());
        let mut rest = search.text.trim_start();
        while !rest.is_empty() {
            let unsigned = rest.strip_prefix('-');
            let start = unsigned.unwrap_or(rest);
            let phrase = start.strip_prefix('"').and_then(|quoted| quoted.split_once('"'));
            let end = start
                .char_indices()
                .find(|&(at, next)| next.is_whitespace() || next == '"' && at > 0);
            let (words, after) =
                phrase.unwrap_or(start.split_at(end.map_or(start.len(), |end| end.0)));
            let clauses = if unsigned.is_some() { &mut negated } else { &mut wanted };
            clauses.phrases.extend(phrase.map(|_| sensitivity.fold(words)));
            if unsigned.is_none() || phrase.is_none() {
                clauses.stems.extend(sensitivity.stems(words, language));
            }
            if unsigned.is_none() {
                terms.extend(Sensitivity::default().stems(words, language));
            }
            rest = after.trim_start();
        }
        terms.sort();
        terms.dedup();
        Query { index: index.clone(), sensitivity, terms, wanted, negated }
    }

    /// Every match has an index entry for one of these.
    pub fn terms(&self) -> &[String] {
        &self.terms
    }

    pub fn score(&self, doc: Doc) -> Result<f64> {
        let terms = self.index.terms(doc)?.into_iter();
        Ok(terms.filter(|term| self.terms.binary_search(&term.0).is_ok()).map(|term| term.1).sum())
    }

    pub(crate) fn matches(&self, doc: Doc) -> Result<bool> {
        let texts = self.index.texts(doc)?;
        let stems: HashSet<_> =
            texts.iter().flat_map(|text| self.sensitivity.stems(text.0, text.1)).collect();
        let has_phrase = |phrase: &String| {
            texts.iter().any(|text| self.sensitivity.fold(text.0).contains(phrase))
        };
        Ok(!stems.is_disjoint(&self.wanted.stems)
            && stems.is_disjoint(&self.negated.stems)
            && self.wanted.phrases.iter().all(has_phrase)
            && !self.negated.phrases.iter().any(has_phrase))
    }
}
