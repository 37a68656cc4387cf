//! The text of a pipeline, read into a tree. Nothing here knows which passes exist.
//!
//! ```text
//! list    = element ("," element)*
//! element = name ("<" parameter (";" parameter)* ">" | (":" parameter)*) ("(" list? ")")?
//! ```

use std::fmt;

/// Parsers recurse, LLVM's too, so deeper nesting is refused.
const MAX_NESTING: usize = 32;

/// A pass, or an adaptor such as `function(...)` with the passes inside it.
#[derive(Clone, Debug)]
pub(super) struct Element {
    pub name: String,
    pub parameters: Vec<String>,
    pub inner: Option<Vec<Element>>,
}

impl Element {
    /// The passes under this element, without the adaptors around them.
    pub fn leaves(&self) -> Vec<&Element> {
        match &self.inner {
            Some(inner) => inner.iter().flat_map(Element::leaves).collect(),
            None => vec![self],
        }
    }
}

/// Writes the element in LLVM's syntax, whichever form it was read from.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.parameters.is_empty() {
            write!(f, "<{}>", self.parameters.join(";"))?;
        }
        self.inner.as_ref().map_or(Ok(()), |inner| write!(f, "({})", join(inner)))
    }
}

pub(super) fn join(elements: &[Element]) -> String {
    elements.iter().map(Element::to_string).collect::<Vec<_>>().join(",")
}

pub(super) fn parse(text: &str) -> Result<Vec<Element>, String> {
    let mut parser = Parser { text, rest: text.trim_start() };
    let elements = if parser.rest.is_empty() { Vec::new() } else { parser.list(0)? };
    if parser.rest.is_empty() { Ok(elements) } else { Err(parser.expected("','")) }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn list(&mut self, depth: usize) -> Result<Vec<Element>, String> {
        if depth > MAX_NESTING {
            return Err(format!("the pipeline nests more than {MAX_NESTING} levels deep"));
        }
        let mut elements = vec![self.element(depth)?];
        while self.eat(',') {
            elements.push(self.element(depth)?);
        }
        Ok(elements)
    }

    fn element(&mut self, depth: usize) -> Result<Element, String> {
        let name = self.take_until(|c| "<>:;,()".contains(c) || c.is_whitespace()).to_owned();
        if name.is_empty() {
            return Err(self.expected("the name of a pass"));
        }
        let mut parameters = self.parameters()?;
        parameters.retain(|parameter| !parameter.is_empty());
        let mut inner = None;
        if self.eat('(') {
            inner = Some(if self.rest.starts_with(')') { Vec::new() } else { self.list(depth + 1)? });
            if !self.eat(')') {
                return Err(self.expected("',' or ')'"));
            }
        }
        Ok(Element { name, parameters, inner })
    }

    fn parameters(&mut self) -> Result<Vec<String>, String> {
        if self.eat('<') {
            let mut open = 1;
            let inside = self.take_until(|c| {
                open += i32::from(c == '<') - i32::from(c == '>');
                open == 0
            });
            if !self.eat('>') {
                return Err(self.expected("'>'"));
            }
            return Ok(inside.split(';').map(|parameter| parameter.trim().to_owned()).collect());
        }
        let mut parameters = Vec::<String>::new();
        while self.eat(':') {
            let piece = self.take_until(|c| "<>:;,()".contains(c)).trim_end();
            // No option's name is a number, so one is the line in a value such as `loop=a.c:2`.
            match parameters.last_mut().filter(|before| before.contains('=') && piece.parse::<u32>().is_ok())
            {
                Some(before) => *before += &format!(":{piece}"),
                None => parameters.push(piece.to_owned()),
            }
        }
        Ok(parameters)
    }

    fn take_until(&mut self, ends: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.chars().next() {
            Some(found) => {
                let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
                format!("expected {what} at character {column} of the pipeline, but found '{found}'")
            }
            None => format!("expected {what} at the end of the pipeline"),
        }
    }
}
