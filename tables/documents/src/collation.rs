//! Comparison of strings by the rules of a language, by ICU.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;

use crate::options::Options;
use crate::{Doc, Document, Error, Result, code, doc, fail};

/// The version that MongoDB reports, and that dumps therefore carry.
const VERSION: &str = "57.1";

const LANGUAGES: &str = "af am ar as az be bg bn bo bs ca chr cs cy da de dsb dz ee el en eo es et \
    fa fi fil fo fr ga gl gu ha haw he hi hr hsb hu hy id ig is it ja ka kk kl km kn ko kok ky lb \
    lkt ln lo lt lv mk ml mn mr ms mt my nb ne nl nn om or pa pl ps pt ro ru se si sk sl smn sq sr \
    sv sw ta te th to tr ug uk ur vi wae yi yo zh zu bs_Cyrl de_AT en_US en_US_POSIX fa_AF fr_CA \
    sr_Latn zh_Hant";

const STRENGTHS: [Strength; 5] = [
    Strength::Primary,
    Strength::Secondary,
    Strength::Tertiary,
    Strength::Quaternary,
    Strength::Identical,
];
const CASE_FIRST: [(&str, CollationCaseFirst); 3] = [
    ("upper", CollationCaseFirst::Upper),
    ("lower", CollationCaseFirst::Lower),
    ("off", CollationCaseFirst::False),
];
const ALTERNATE: [(&str, AlternateHandling); 2] =
    [("non-ignorable", AlternateHandling::NonIgnorable), ("shifted", AlternateHandling::Shifted)];
const MAX_VARIABLE: [(&str, MaxVariable); 2] =
    [("punct", MaxVariable::Punctuation), ("space", MaxVariable::Space)];

#[derive(Clone)]
pub struct Collation(Arc<(CollatorBorrowed<'static>, Document)>);

impl Collation {
    /// `None` is the simple collation, which compares bytes.
    pub fn parse(spec: Doc) -> Result<Option<Collation>> {
        if spec.is_empty() {
            return Ok(None);
        }
        let known = "locale caseLevel caseFirst strength numericOrdering alternate maxVariable \
                     normalization backwards version";
        let fields = Options::new("collation", spec, known)?;
        let locale = fields.required("locale", Options::string)?;
        let strength = fields.integer("strength")?.unwrap_or(3);
        let Some(&level) = STRENGTHS.get((strength as usize).wrapping_sub(1)) else {
            fail!(code::BAD_VALUE, "BSON field 'strength' must be from 1 to 5, not {strength}");
        };
        let case_level = fields.flag("caseLevel")?.unwrap_or(false);
        let numeric = fields.flag("numericOrdering")?.unwrap_or(false);
        let normalization = fields.flag("normalization")?.unwrap_or(false);
        let backwards = fields.flag("backwards")?;
        let case_first = fields.choice("caseFirst", &CASE_FIRST)?;
        let mut options = CollatorOptions::default();
        options.strength = Some(level);
        options.case_level = Some(if case_level { CaseLevel::On } else { CaseLevel::Off });
        options.alternate_handling = fields.choice("alternate", &ALTERNATE)?;
        options.max_variable = fields.choice("maxVariable", &MAX_VARIABLE)?;
        if locale == "simple" {
            return Ok(None);
        }
        if let Some(version) = fields.string("version")?.filter(|&version| version != VERSION) {
            fail!(
                code::INCOMPATIBLE_COLLATION_VERSION,
                "Collation version {version} is not {VERSION}"
            );
        }
        if backwards == Some(true) && strength == 1 {
            fail!(code::BAD_VALUE, "'backwards' is invalid with 'strength' of 1 in: {spec}");
        }
        if case_first.is_some_and(|first| first != CollationCaseFirst::False)
            && strength < 3
            && !case_level
        {
            fail!(
                code::BAD_VALUE,
                "'caseFirst' is invalid unless 'caseLevel' is on or 'strength' is over 2"
            );
        }

        let backwards = backwards.unwrap_or(locale == "fr_CA");
        let mut preferences = CollatorPreferences::from(icu_locale(locale, backwards)?);
        preferences.case_first = case_first;
        preferences.numeric_ordering = numeric.then_some(CollationNumericOrdering::True);
        let collator = CollatorBorrowed::try_new(preferences, options)
            .map_err(|error| Error::new(code::BAD_VALUE, format!("collation {spec}: {error}")))?;
        let resolved = collator.resolved_options();
        let spec = doc! {
            "locale": locale,
            "caseLevel": case_level,
            "caseFirst": name_of(&CASE_FIRST, resolved.case_first),
            "strength": strength as i32,
            "numericOrdering": numeric,
            "alternate": name_of(&ALTERNATE, resolved.alternate_handling),
            "maxVariable": name_of(&MAX_VARIABLE, resolved.max_variable),
            "normalization": normalization,
            "backwards": backwards,
            "version": VERSION,
        };
        Ok(Some(Collation(Arc::new((collator, spec)))))
    }

    /// With every default filled in.
    pub fn spec(&self) -> Doc<'_> {
        self.0.1.as_doc()
    }

    pub(crate) fn compare(&self, a: &str, b: &str) -> Ordering {
        self.0.0.compare(a, b)
    }

    pub(crate) fn sort_key(&self, text: &str) -> Vec<u8> {
        let mut key = Vec::new();
        let Ok(()) = self.0.0.write_sort_key_to(text, &mut key);
        key
    }
}

/// Turns a name such as `de@collation=phonebook` into `de-u-co-phonebk`.
fn icu_locale(name: &str, backwards: bool) -> Result<Locale> {
    let invalid = || Error::new(code::BAD_VALUE, format!("Field 'locale' is invalid: \"{name}\""));
    let (language, variant) = name.split_once("@collation=").unwrap_or((name, "standard"));
    if !LANGUAGES.split(' ').any(|known| known == language) {
        return Err(invalid());
    }
    // This ICU reverses accents only for Canadian French, which otherwise has the root order.
    let language = match (language, backwards) {
        ("de" | "en" | "en_US" | "fr" | "fr_CA" | "it" | "nl" | "pt", true) => "fr_CA",
        (_, true) => fail!(code::NOT_IMPLEMENTED, "'backwards' is not supported for locale {name}"),
        ("fr_CA", false) => "fr",
        (language, false) => language,
    };
    let variant = match variant {
        "phonebook" => "phonebk",
        "traditional" => "trad",
        "dictionary" => "dict",
        "compat" | "eor" | "phonetic" | "pinyin" | "search" | "standard" | "stroke" | "unihan"
        | "zhuyin" => variant,
        _ => return Err(invalid()),
    };
    let extension = if variant == "standard" { String::new() } else { format!("-u-co-{variant}") };
    (language.replace('_', "-") + &extension).parse().map_err(|_| invalid())
}

fn name_of<T: PartialEq>(names: &[(&'static str, T)], value: T) -> &'static str {
    names.iter().find(|entry| entry.1 == value).unwrap_or(&names[0]).0
}

impl PartialEq for Collation {
    fn eq(&self, other: &Collation) -> bool {
        self.spec() == other.spec()
    }
}

impl fmt::Debug for Collation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.spec().fmt(f)
    }
}
