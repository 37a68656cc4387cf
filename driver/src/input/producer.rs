//! The release of LLVM that wrote a file of IR, which LLVM's C API does not tell.

const WRAPPER: &[u8] = b"\xDE\xC0\x17\x0B";
const WRAPPER_OFFSET: std::ops::Range<usize> = 8..12;

const IDENTIFICATION_BLOCK: u64 = 13;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
/// The length of the definition "record 1, an array of six-bit characters".
const ABBREVIATION_BITS: usize = 22;
const SIX_BIT_CHARACTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
const LONGEST_NAME: u64 = 200;

/// The version in the first record of the identification block, with which bitcode begins.
pub fn of_bitcode(mut bytes: &[u8]) -> Option<String> {
    if bytes.starts_with(WRAPPER) {
        bytes = bytes.get(u32::from_le_bytes(bytes.get(WRAPPER_OFFSET)?.try_into().ok()?) as usize..)?;
    }
    let mut bits = Bits { bytes, at: 32 };
    (bits.fixed(2)? == ENTER_BLOCK && bits.variable(8)? == IDENTIFICATION_BLOCK).then_some(())?;
    let width = bits.variable(4).filter(|&width| width <= 32)? as usize;
    // The block's length is the next whole word.
    bits.at = bits.at.next_multiple_of(32) + 32;
    (bits.fixed(width)? == DEFINE_ABBREVIATION).then_some(())?;
    bits.at += ABBREVIATION_BITS;
    // A name with other characters, such as rustc's, is written without the abbreviation.
    let is_plain = bits.fixed(width)? == PLAIN_RECORD;
    if is_plain {
        bits.variable(6)?;
    }
    let length = bits.variable(6)?.min(LONGEST_NAME);
    let mut character = || match is_plain {
        true => Some(bits.variable(6)? as u8 as char),
        false => Some(SIX_BIT_CHARACTERS[bits.fixed(6)? as usize] as char),
    };
    let name: String = (0..length).map(|_| character()).collect::<Option<_>>()?;
    Some(name.strip_prefix("LLVM")?.chars().take_while(char::is_ascii_graphic).collect())
}

/// The version that clang or flang has left in a text.
pub fn of_text(text: &[u8]) -> Option<String> {
    const BEFORE: &[u8] = b"lang version ";
    let start = text.windows(BEFORE.len()).rposition(|window| window == BEFORE)? + BEFORE.len();
    let version = text[start..].iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'.');
    Some(version.map(|&byte| byte as char).collect())
}

struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: usize) -> Option<u64> {
        let bits = self.at..self.at + width;
        self.at = bits.end;
        bits.rev()
            .try_fold(0, |value, at| Some(value << 1 | u64::from(self.bytes.get(at / 8)? >> (at % 8) & 1)))
    }

    /// In chunks whose highest bit says that another follows.
    fn variable(&mut self, width: usize) -> Option<u64> {
        let (mut value, more) = (0, 1 << (width - 1));
        for shift in (0..32).step_by(width - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Some(value);
            }
        }
        None
    }
}
