//! Random loop nests, as IR with its variables in memory.

use std::fmt::Write;

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Constant bounds and affine subscripts of one array, which an analysis should get nearly right.
    Plain,
    /// Also narrow counters that wrap, symbolic bounds and strides, guards, masks and moving pointers.
    Wild,
}

const PREDICATES: [&str; 10] = ["ne", "slt", "ult", "sle", "ule", "sgt", "ugt", "sge", "uge", "eq"];

struct Generator<'r> {
    random: &'r mut Rng,
    style: Style,
    pointer_bits: u32,
    variables: String,
    body: String,
    names: usize,
    /// The variable and width of each integer in scope.
    counters: Vec<(String, u32)>,
}

/// A function of two pointers and two `i32`s.
pub fn nest(random: &mut Rng, style: Style) -> String {
    let pointer_bits = if style == Style::Plain { 64 } else { random.choice([16, 32, 64, 64]).unwrap() };
    let (variables, body) = (String::new(), String::new());
    let mut generator =
        Generator { random, style, pointer_bits, variables, body, names: 0, counters: Vec::new() };
    if style == Style::Wild {
        generator.counters.push(("%cursor".into(), 32));
    }
    let depth = generator.random.u32(1..4);
    generator.repeat(depth);
    generator.access();
    format!(
        "target datalayout = \"p:{pointer_bits}:{pointer_bits}\"\ndefine void @f(ptr %p, ptr %q, i32 %n, i32 %m) {{\n\
         %walker = alloca ptr\nstore ptr %p, ptr %walker\n%cursor = alloca i32\nstore i32 0, ptr %cursor\n{}{}ret void\n}}",
        generator.variables, generator.body
    )
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// True one time in `odds`, and never in the plain style.
    fn wildly(&mut self, odds: u32) -> bool {
        self.style == Style::Wild && self.random.u32(..odds) == 0
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn line(&mut self, text: String) {
        writeln!(self.body, "{text}").unwrap();
    }

    fn value(&mut self, text: String) -> String {
        let name = format!("%{}", self.name());
        self.line(format!("{name} = {text}"));
        name
    }

    /// A run in which a flag does not hold is thrown away.
    fn flags(&mut self) -> &'static str {
        if self.wildly(12) { self.pick(&["nuw", "nuw nsw"]) } else { self.pick(&["", "nsw", "nsw"]) }
    }

    fn constant(&mut self, bits: u32, reach: i64) -> String {
        let far =
            if self.wildly(10) { self.pick(&[1 << (bits - 1), 1 << (bits - 2), 128, 256]) } else { 0i64 };
        (far.wrapping_add(self.random.i64(-reach..=reach)) << (64 - bits) >> (64 - bits)).to_string()
    }

    fn resize(&mut self, value: String, from: u32, to: u32) -> String {
        let cast = match from.cmp(&to) {
            std::cmp::Ordering::Equal => return value,
            std::cmp::Ordering::Greater if self.wildly(4) => self.pick(&["trunc nsw", "trunc nuw"]),
            std::cmp::Ordering::Greater => "trunc",
            std::cmp::Ordering::Less if self.wildly(2) => self.pick(&["zext", "zext", "zext nneg"]),
            std::cmp::Ordering::Less => "sext",
        };
        self.value(format!("{cast} i{from} {value} to i{to}"))
    }

    fn load(&mut self, counter: usize, bits: u32) -> String {
        let (variable, own) = self.counters[counter].clone();
        let value = self.value(format!("load i{own}, ptr {variable}"));
        self.resize(value, own, bits)
    }

    /// A constant, or else a parameter, a counter or a number from memory.
    fn operand(&mut self, bits: u32, reach: i64) -> String {
        if !self.wildly(3) {
            return self.constant(bits, reach);
        }
        let value = match self.random.usize(..4 + self.counters.len()) {
            0 | 1 => "%n".to_owned(),
            2 => "%m".to_owned(),
            3 => self.value("load i32, ptr %q".into()),
            counter => return self.load(counter - 4, bits),
        };
        self.resize(value, 32, bits)
    }

    fn subscript(&mut self, bits: u32) -> String {
        let mut sum = self.operand(bits, 8);
        for counter in 0..self.counters.len() {
            if self.random.u32(..4) > 0 {
                let (counter, stride) = (self.load(counter, bits), self.operand(bits, 4));
                let (flags, operation) = (self.flags(), self.pick(&["add", "add", "sub"]));
                let term = self.value(format!("mul {flags} i{bits} {counter}, {stride}"));
                sum = self.value(format!("{operation} {flags} i{bits} {sum}, {term}"));
            }
        }
        while self.wildly(4) {
            let operations = [
                "and",
                "or",
                "or disjoint",
                "xor",
                "shl",
                "shl nsw",
                "lshr",
                "ashr",
                "udiv",
                "sdiv",
                "urem",
                "srem",
            ];
            let (operation, by) = (self.pick(&operations), self.pick(&[1, 1, 2, 3, 4, 7, 15, -1, -4]));
            sum = self.value(format!("{operation} i{bits} {sum}, {by}"));
        }
        sum
    }

    fn offset(&mut self, base: &str, bits: u32, index: String) -> String {
        let flags = if self.wildly(10) {
            self.pick(&["inbounds nuw", "nuw"])
        } else {
            self.pick(&["", "inbounds", "inbounds"])
        };
        let element = self.pick(&["i8", "i16", "i32", "i32", "[3 x i32]"]);
        self.value(format!("getelementptr {flags} {element}, ptr {base}, i{bits} {index}"))
    }

    fn access(&mut self) {
        let bits = if self.wildly(4) { self.pick(&[8, 32, 64]) } else { self.pointer_bits };
        let (base, index) = match (self.wildly(3), self.wildly(4), self.wildly(5)) {
            (true, ..) => (self.value("load ptr, ptr %walker".into()), self.constant(bits, 2)),
            (_, true, _) => ("%p".to_owned(), self.load(0, bits)),
            (_, _, other) => (if other { "%q" } else { "%p" }.to_owned(), self.subscript(bits)),
        };
        let (address, ty) = (self.offset(&base, bits, index), self.pick(&["i8", "i16", "i32", "i32", "i64"]));
        match self.random.bool() {
            true => self.line(format!("store {ty} 0, ptr {address}")),
            false => _ = self.value(format!("load {ty}, ptr {address}")),
        }
    }

    fn advance(&mut self) {
        let by = if self.random.bool() {
            self.pick(&["1", "1", "2", "-1"]).to_owned()
        } else {
            self.operand(32, 3)
        };
        let by = if self.wildly(4) { self.value(format!("and i32 {by}, 3")) } else { by };
        if self.random.bool() {
            let walker = self.value("load ptr, ptr %walker".into());
            let moved = self.offset(&walker, 32, by);
            return self.line(format!("store ptr {moved}, ptr %walker"));
        }
        let (cursor, flags, operation) = (self.load(0, 32), self.flags(), self.pick(&["add", "add", "sub"]));
        let moved = self.value(format!("{operation} {flags} i32 {cursor}, {by}"));
        self.line(format!("store i32 {moved}, ptr %cursor"));
    }

    fn statements(&mut self, depth: u32) {
        let count = self.random.u32(1..4);
        let inner = self.random.u32(..count);
        for position in 0..count {
            let guard = self.wildly(4).then(|| self.name());
            if let Some(guard) = &guard {
                let (left, right, predicate) =
                    (self.operand(32, 4), self.subscript(32), self.pick(&PREDICATES));
                let taken = self.value(format!("icmp {predicate} i32 {right}, {left}"));
                self.line(format!("br i1 {taken}, label %{guard}.then, label %{guard}.end\n{guard}.then:"));
            }
            if position == inner && depth > 0 {
                self.repeat(depth)
            } else {
                self.access()
            }
            if self.wildly(2) {
                self.advance();
            }
            if let Some(guard) = &guard {
                self.line(format!("br label %{guard}.end\n{guard}.end:"));
            }
        }
    }

    fn repeat(&mut self, depth: u32) {
        let bits = if self.wildly(2) { self.pick(&[3, 4, 8, 16]) } else { self.pick(&[32, 64]) };
        let (name, step) = (self.name(), self.pick(&[1, 1, 1, 2, 3, -1, -1, -2]));
        let (start, trips) = (self.operand(bits, 6), self.random.i64(1..6));
        let limit = match self.wildly(2) {
            true => self.operand(bits, 8),
            false => {
                self.value(format!("add i{bits} {start}, {}", (step * trips) << (64 - bits) >> (64 - bits)))
            }
        };
        let fitting = if step > 0 { ["ne", "slt", "sle"] } else { ["ne", "sgt", "sge"] };
        let predicate = if self.wildly(3) { self.pick(&PREDICATES) } else { self.pick(&fitting) };
        let test = |generator: &mut Self, stay: &str| {
            let counter = generator.load(generator.counters.len() - 1, bits);
            let go = generator.value(format!("icmp {predicate} i{bits} {counter}, {limit}"));
            generator.line(format!("br i1 {go}, label %{name}.{stay}, label %{name}.exit"));
        };
        writeln!(self.variables, "%{name} = alloca i{bits}").unwrap();
        self.counters.push((format!("%{name}"), bits));
        self.line(format!("store i{bits} {start}, ptr %{name}"));
        let (tests_first, guarded) = (self.wildly(4), self.wildly(2));
        if guarded {
            test(self, "head")
        } else {
            self.line(format!("br label %{name}.head"))
        }
        self.line(format!("{name}.head:"));
        if tests_first {
            test(self, "body");
            self.line(format!("{name}.body:"));
        }
        self.statements(depth - 1);
        let (counter, flags) = (self.load(self.counters.len() - 1, bits), self.flags());
        let next = self.value(format!("add {flags} i{bits} {counter}, {step}"));
        self.line(format!("store i{bits} {next}, ptr %{name}"));
        if tests_first {
            self.line(format!("br label %{name}.head"))
        } else {
            test(self, "head")
        }
        self.line(format!("{name}.exit:"));
        self.counters.pop();
    }
}
