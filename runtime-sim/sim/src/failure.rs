//! Says how a run ended.

use std::os::unix::process::ExitStatusExt;

use rustc_hash::FxHashMap;

use crate::engine::{Cause, Image, Remains, Stuck};
use crate::faults::Loss;
use crate::layout::{self, NULL_PAGE, REFUSED, REFUSED_STRIDE};
use crate::locate::{Place, locate, locate_in_own_source};
use crate::{Ending, Failure, FailureKind, StuckThread};

pub fn ending(image: &Image, remains: &Remains, cycles: u64) -> Ending {
    // The code checks the limit only now and then, so a run may end a little past it.
    let past_limit = image.options.max_cycles.is_some_and(|limit| cycles > limit);
    let (kind, message) = match (remains.stop, remains.status.code()) {
        (Some(stop), _) => explain(stop.cause, image, &remains.loaded.refusals),
        (None, _) if past_limit => out_of_cycles(image),
        (None, Some(code)) => return Ending::Exit(code),
        (None, None) => signalled(remains.status.signal().unwrap_or_default(), 0),
    };
    let (object, code) = (&image.object, &remains.loaded.code);
    let split =
        |place: Option<Place>| place.map_or((None, None), |place| (Some(place.function), place.location));
    // Thousands of threads may wait at one place, and finding it reads all the line tables.
    let mut places = FxHashMap::default();
    let stuck = |Stuck { thread, waits_for, frames }: &Stuck| {
        let place =
            places.entry(frames.clone()).or_insert_with(|| split(locate_in_own_source(object, code, frames)));
        let (function, location) = place.clone();
        StuckThread { thread: *thread, waits_for: waits_for.clone(), function, location }
    };
    let stop = remains.stop.filter(|_| kind != FailureKind::Deadlock);
    let (function, location) = split(stop.and_then(|stop| locate(object, code, stop.frames())));
    Ending::Failure(Failure {
        kind,
        message,
        function,
        location,
        threads: remains.stuck.iter().map(stuck).collect(),
    })
}

fn out_of_cycles(image: &Image) -> (FailureKind, String) {
    let limit = image.options.max_cycles.unwrap_or(u64::MAX);
    (FailureKind::MaxCycles, format!("the run passed its limit of {limit} cycles (--max-cycles)"))
}

fn explain(cause: Cause, image: &Image, refusals: &[String]) -> (FailureKind, String) {
    match cause {
        Cause::MaxCycles => out_of_cycles(image),
        Cause::MaxMemory => {
            let limit = image.options.max_memory;
            (
                FailureKind::MaxMemory,
                format!("the run passed its memory limit of {limit} bytes (--max-memory)"),
            )
        }
        Cause::Deadlock => (FailureKind::Deadlock, "deadlock: no thread can go on".into()),
        Cause::NoProgress { attempts } => (
            FailureKind::NoProgress,
            format!(
                "no progress: faults ended all {attempts} attempts at the region that begins here; \
                 bound regions with idem's max-region, or make faults rarer"
            ),
        ),
        Cause::LostInput(loss) => {
            let (culprit, cure) = match loss {
                Loss::Iteration => ("a loop's next iteration", "the loop needs a second cut"),
                Loss::Frame => ("a later frame", "a cut must follow the call of this function"),
            };
            let what = "lost input: the region that begins here must run again";
            (
                FailureKind::LostInput,
                format!("{what}, but {culprit} has overwritten what it began with; {cure}"),
            )
        }
        Cause::Mistake(message) => (FailureKind::Crash, message.into()),
        Cause::Refused(message) => (FailureKind::Refused, message.into()),
        Cause::Alarm => (FailureKind::Refused, "cannot simulate `alarm`: its time has run out".into()),
        Cause::Polling { address } => (
            FailureKind::Refused,
            format!(
                "it waits for the register at {address:#x} to change; give it a value with --device {address:#x}=VALUE"
            ),
        ),
        Cause::InvalidFree { address } => {
            (FailureKind::Crash, format!("freed {address:#x}, which is not an allocated block"))
        }
        Cause::Signal { address, .. }
            if address == layout::SLOTS - 1 && image.options.max_cycles.is_some() =>
        {
            out_of_cycles(image)
        }
        Cause::Signal { number, address } => {
            let index = REFUSED.contains(&address).then(|| (address - REFUSED.start) / REFUSED_STRIDE);
            match index.and_then(|index| refusals.get(index as usize)) {
                Some(message) => (FailureKind::Refused, message.clone()),
                None => signalled(number, address),
            }
        }
    }
}

fn signalled(number: i32, address: u64) -> (FailureKind, String) {
    let kind = match number {
        libc::SIGPIPE => FailureKind::ClosedPipe,
        libc::SIGXFSZ => FailureKind::MaxFileSize,
        _ => FailureKind::Crash,
    };
    (kind, describe_signal(number, address))
}

fn describe_signal(number: i32, address: u64) -> String {
    match number {
        libc::SIGSEGV if layout::THREAD_STACKS.contains(&address) => {
            "stack overflow in a thread; ask for more than 8 MiB with its attributes or OMP_STACKSIZE".into()
        }
        libc::SIGSEGV if (layout::STACK_AREA.start..layout::STACK.start).contains(&address) => {
            format!("stack overflow: the stack holds {} MiB", (layout::STACK.end - layout::STACK.start) >> 20)
        }
        libc::SIGSEGV if layout::STACK.contains(&address) => {
            "stack overflow: with faults, locals and frames each have half of the stack".into()
        }
        libc::SIGSEGV if (layout::CODE.start..layout::CONSTANTS.end).contains(&address) => {
            "segmentation fault: an access to a constant that is not allowed".into()
        }
        // The processor gives no address for a pointer that is not canonical.
        libc::SIGSEGV if address < NULL_PAGE => "segmentation fault: a null or invalid pointer".into(),
        // Above the heap lie the libraries, whose addresses change from run to run.
        libc::SIGSEGV if address < layout::HEAP.end => format!("segmentation fault at address {address:#x}"),
        libc::SIGSEGV => "segmentation fault".into(),
        libc::SIGBUS => "bus error".into(),
        libc::SIGFPE => "division by zero, or a division that overflows".into(),
        libc::SIGILL | libc::SIGTRAP => {
            "trap: reached unreachable code, a trap or an illegal instruction".into()
        }
        libc::SIGXFSZ => "its output passed the limit on the size of a file".into(),
        libc::SIGABRT => "aborted".into(),
        libc::SIGPIPE => "wrote to a pipe that has no reader".into(),
        _ => format!("killed by signal {number}"),
    }
}
