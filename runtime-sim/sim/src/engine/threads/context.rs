//! What each thread has of its own besides its stack, though all share one host thread.
//!
//! The program's thread-local variables have an address for each thread. Those of its libraries, among them
//! the C++ exceptions in flight, stay where they are, and their contents are swapped.

use std::ffi::c_int;
use std::ops::Range;

use smallvec::SmallVec;

use crate::engine::libraries::{Libraries, each_loaded};
use crate::engine::memory::PAGE;
use crate::engine::{ChildState, errno, link, program, set_errno};
use crate::layout::{Slot, THREAD_LOCALS_SECTION};

const SLOTS: [Slot; 4] = [Slot::THREAD_LOCALS, Slot::STACK_IN_USE, Slot::STACK_WRITTEN, Slot::LOCALS];
const GLOBAL_LOCALE: libc::locale_t = -1isize as _;

/// Room for a `fenv_t`.
type FloatEnvironment = [u64; 4];

unsafe extern "C" {
    fn fegetenv(environment: &mut FloatEnvironment) -> c_int;
    fn fesetenv(environment: &FloatEnvironment) -> c_int;
    /// Takes a library's number and an offset.
    fn __tls_get_addr(place: &[usize; 2]) -> u64;
}

#[derive(Default)]
struct Variables {
    /// The first thread's variables, and their initial bytes.
    own: (u64, Vec<u8>),
    libraries: Vec<Range<u64>>,
    /// The initial bytes of all those, one after another.
    initial: SmallVec<[u8; 64]>,
    /// Swapping the floating-point environment takes longer than all the rest.
    swaps_floats: bool,
}

static VARIABLES: ChildState<Variables> = ChildState::new();

fn bytes_at(range: &Range<u64>) -> &'static [u8] {
    unsafe { std::slice::from_raw_parts(range.start as *const u8, (range.end - range.start) as usize) }
}

/// Comes after linking, and before any of the program's code runs.
pub fn adopt_variables(libraries: &Libraries, swaps_floats: bool) {
    let mut found = Vec::new();
    each_loaded(|library, headers| {
        for header in headers.iter().filter(|header| header.p_type == libc::PT_TLS) {
            let image = library.dlpi_addr + header.p_vaddr;
            found.push((library.dlpi_tls_modid, image..image + header.p_filesz, header.p_memsz));
        }
    });

    let own =
        link::section(THREAD_LOCALS_SECTION).map(|section| (section.start, bytes_at(&section).to_vec()));
    let mut variables = Variables { own: own.unwrap_or_default(), swaps_floats, ..Variables::default() };
    let wanted = libraries.with_thread_locals();
    for (number, image, bytes) in found.into_iter().filter(|library| wanted.contains(&library.0)) {
        let (start, end) =
            (unsafe { __tls_get_addr(&[number, 0]) }, variables.initial.len() + bytes as usize);
        variables.libraries.push(start..start + bytes);
        variables.initial.extend_from_slice(bytes_at(&image));
        variables.initial.resize(end, 0);
    }
    VARIABLES.set(variables);
}

/// The room for a copy of the program's variables, at the same place within a page.
pub fn locals_bytes() -> u64 {
    VARIABLES.with(|Variables { own: (start, bytes), .. }| {
        (*start % PAGE + bytes.len() as u64).next_multiple_of(PAGE)
    })
}

pub struct Context {
    errno: c_int,
    slots: [u64; 4],
    locale: libc::locale_t,
    floats: Option<FloatEnvironment>,
    libraries: SmallVec<[u8; 64]>,
}

impl Context {
    pub fn save() -> Self {
        VARIABLES.with(|variables| {
            let mut libraries = SmallVec::new();
            variables.libraries.iter().for_each(|range| libraries.extend_from_slice(bytes_at(range)));
            Self {
                errno: errno(),
                slots: SLOTS.map(|slot| program::read(slot.address())),
                locale: unsafe { libc::uselocale(std::ptr::null_mut()) },
                floats: variables.swaps_floats.then(|| {
                    let mut environment = FloatEnvironment::default();
                    unsafe { fegetenv(&mut environment) };
                    environment
                }),
                libraries,
            }
        })
    }

    /// It inherits only the floating-point environment. Its variables go at `locals`.
    pub fn for_new_thread(locals: u64) -> Self {
        let floats = Self::save().floats;
        VARIABLES.with(|Variables { own: (start, bytes), initial, .. }| {
            let copy = locals + *start % PAGE;
            program::copy(copy, bytes.as_ptr() as u64, bytes.len() as u64);
            let slots = [copy.wrapping_sub(*start), 0, 0, 0];
            Self { errno: 0, slots, locale: GLOBAL_LOCALE, floats, libraries: initial.clone() }
        })
    }

    pub fn restore(&self) {
        VARIABLES.with(|variables| {
            variables.libraries.iter().fold(self.libraries.as_ptr() as u64, |from, range| {
                program::copy(range.start, from, range.end - range.start);
                from + (range.end - range.start)
            })
        });
        SLOTS.iter().zip(self.slots).for_each(|(slot, value)| program::write(slot.address(), value));
        unsafe { libc::uselocale(self.locale) };
        self.floats.inspect(|environment| _ = unsafe { fesetenv(environment) });
        set_errno(self.errno);
    }
}
