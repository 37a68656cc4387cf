//! Enums, generics, drops and unwinding.

pub fn longest(text: &str) -> Option<String> {
    text.split(' ').max_by_key(|word| word.len()).map(str::to_owned)
}
