//! The one order in which passes compose.

use super::resolve::lookup;
use super::syntax::Element;
use crate::{PassInfo, Place};

/// Refuses a transform that would undo, or be misled by, one before it.
pub(super) fn check(elements: &[Element], registry: &[PassInfo]) -> Result<(), String> {
    let mut latest: Option<(&str, u8)> = None;
    let mut fragile: Option<(&str, &str)> = None;
    for pass in elements.iter().flat_map(Element::leaves) {
        match lookup(pass, registry) {
            Some((&PassInfo { name, place: Place::Ranked { rank, undone_by_llvm }, .. }, _)) => {
                if let Some((earlier, _)) = latest.filter(|&(_, earlier_rank)| earlier_rank > rank) {
                    return Err(format!(
                        "'{name}' cannot run after '{earlier}', whose result describes the code as it was; \
                         put it before '{earlier}'"
                    ));
                }
                latest = Some((name, rank));
                fragile = fragile.or(undone_by_llvm.map(|harm| (name, harm)));
            }
            Some(_) => {}
            None => {
                if let Some((earlier, harm)) = fragile.filter(|_| !only_observes(&pass.name)) {
                    return Err(format!(
                        "'{pass}' cannot run after '{earlier}', because it could {harm}; put it before '{earlier}'"
                    ));
                }
            }
        }
    }
    Ok(())
}

/// Whether one of LLVM's passes leaves the IR as it is.
fn only_observes(name: &str) -> bool {
    const NAMES: [&str; 8] =
        ["aa-eval", "annotation-remarks", "instcount", "invalidate", "lint", "print", "require", "verify"];
    const PREFIXES: [&str; 4] = ["dot-", "no-op-", "print-", "view-"];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
