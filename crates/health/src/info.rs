//! Text in the form of INFO and CLUSTER INFO.

/// The fields of one or more such texts, in their order.
#[derive(Clone, Debug, Default)]
pub struct Info<'a>(Vec<(&'a str, &'a str)>);

/// A field's value of the form `name=value,name=value`.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a>(pub &'a str);

impl<'a> Info<'a> {
    pub fn parse(text: &'a str) -> Self {
        let fields = text.lines().filter(|line| !line.starts_with('#'));
        Self(fields.filter_map(|line| line.split_once(':')).collect())
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().copied()
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.fields().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.parse().ok()
    }

    /// The fields whose names start with `prefix`, each with the rest of its name.
    pub fn records(&self, prefix: &str) -> impl Iterator<Item = (&'a str, Record<'a>)> {
        self.fields().filter_map(move |(name, it)| Some((name.strip_prefix(prefix)?, Record(it))))
    }

    /// Fields such as `db0` and `slave12`, each with its number.
    pub fn numbered(&self, prefix: &str) -> impl Iterator<Item = (u32, Record<'a>)> {
        self.records(prefix).filter_map(|(rest, record)| Some((rest.parse().ok()?, record)))
    }
}

impl<'a> Record<'a> {
    pub fn fields(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.split(',').filter_map(|field| field.split_once('='))
    }

    pub fn get(self, name: &str) -> Option<&'a str> {
        self.fields().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    pub fn number(self, name: &str) -> Option<f64> {
        self.get(name)?.parse().ok()
    }
}
