//! A placeholder's value: text, which remembers the type that it had in JSON.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Type {
    /// It comes from a source without types, such as a CSV file or a page.
    #[default]
    Unknown,
    String,
    /// Any JSON value but a string, spelt as JSON.
    Other,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Typed {
    pub text: String,
    pub of: Type,
}

impl From<String> for Typed {
    fn from(text: String) -> Self {
        Self { text, of: Type::Unknown }
    }
}
