//! The arguments that a pass's remarks may have, so that a rule about them can be checked before it is relied on.

use serde_json::Value;

/// The remarks that may have some arguments, or none for all remarks; the arguments' names; and their values.
pub type Arguments = (&'static [&'static str], &'static [&'static str], Values);

/// What an argument holds, unless it is null.
#[derive(Clone, Copy)]
pub enum Values {
    Number,
    Words(&'static [&'static str]),
    /// Any text, or a list.
    Other,
}

impl Values {
    pub const FLAG: Self = Self::Words(&["true", "false"]);

    pub(crate) fn include(self, value: &Value) -> bool {
        match (self, value) {
            (_, Value::Null) | (Self::Number, Value::Number(_)) => true,
            (Self::Words(words), Value::String(word)) => words.contains(&word.as_str()),
            (Self::Words(words), Value::Bool(truth)) => words.contains(&truth.to_string().as_str()),
            (Self::Other, value) => !value.is_number(),
            _ => false,
        }
    }
}
