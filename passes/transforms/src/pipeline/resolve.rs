//! Splits a pipeline's tree into kerf's passes and the stretches of LLVM's passes between them.
//!
//! kerf's passes work on whole modules, so an adaptor around one is closed before it and opened again
//! after it. A pipeline with none reaches LLVM in one piece.

use kerf_ir::llvm::Context;

use super::Step;
use super::syntax::{self, Element};
use crate::suggest::{did_you_mean, nearest, one_slip_away};
use crate::{Options, PassInfo, Place};

/// The kerf pass that `element` names, and the parameters that are its options.
pub(super) fn lookup<'a>(
    element: &'a Element,
    registry: &'a [PassInfo],
) -> Option<(&'a PassInfo, &'a [String])> {
    let named = |name: &str| registry.iter().find(|info| info.name == name);
    let qualified = element
        .parameters
        .split_first()
        .and_then(|(first, options)| Some((named(&format!("{}<{first}>", element.name))?, options)));
    qualified.or_else(|| Some((named(&element.name)?, &element.parameters[..])))
}

pub(super) fn steps(elements: &[Element], registry: &[PassInfo]) -> Result<Vec<Step>, String> {
    let resolver = Resolver { registry, llvm: Context::default() };
    let flat = resolver.lift(elements)?;
    let stretches = flat.chunk_by(|a, b| lookup(a, registry).is_none() && lookup(b, registry).is_none());
    stretches.map(|stretch| resolver.step(stretch)).collect()
}

struct Resolver<'a> {
    registry: &'a [PassInfo],
    llvm: Context,
}

impl Resolver<'_> {
    /// The same passes, with all of kerf's at the top level.
    fn lift(&self, elements: &[Element]) -> Result<Vec<Element>, String> {
        let is_kerf = |element: &Element| lookup(element, self.registry).is_some();
        let mut lifted = Vec::new();
        for element in elements {
            let Some(inner) = &element.inner else {
                lifted.push(element.clone());
                continue;
            };
            if is_kerf(element) {
                return Err(format!(
                    "'{0}' holds no passes; options are written {0}<a;b> or {0}:a:b",
                    element.name
                ));
            }
            let inner = self.lift(inner)?;
            if let Some(pass) = inner.iter().find(|element| is_kerf(element))
                && !["module", "function"].contains(&element.name.as_str())
            {
                return Err(format!(
                    "'{pass}' cannot run inside '{}(...)', only inside 'function(...)' or 'module(...)'",
                    element.name
                ));
            }
            for stretch in inner.chunk_by(|a, b| !is_kerf(a) && !is_kerf(b)) {
                lifted.push(match stretch {
                    [pass] if is_kerf(pass) => pass.clone(),
                    _ => Element { inner: Some(stretch.to_vec()), ..element.clone() },
                });
            }
        }
        Ok(lifted)
    }

    fn step(&self, stretch: &[Element]) -> Result<Step, String> {
        let text = syntax::join(stretch);
        if let Some((info, parameters)) = lookup(&stretch[0], self.registry) {
            let pass = Options::parse(info.options, parameters).and_then(|options| (info.build)(&options));
            let pass = Some(pass.map_err(|error| format!("{}: {error}", info.name))?);
            let undone_by_llvm = match info.place {
                Place::Ranked { undone_by_llvm, .. } => undone_by_llvm,
                Place::Anywhere => None,
            };
            return Ok(Step { text, pass, undone_by_llvm, is_check: matches!(info.place, Place::Anywhere) });
        }
        // LLVM takes the first pass to set the level of the whole pipeline, which is no use to a stretch
        // that goes on with a module pass.
        let mut refusal = String::new();
        for text in [text.clone(), format!("module({text})")] {
            match self.llvm.check_pipeline(&text) {
                Ok(()) => return Ok(Step { text, pass: None, undone_by_llvm: None, is_check: false }),
                Err(error) => refusal = error.0,
            }
        }
        let mut leaves = stretch.iter().flat_map(Element::leaves);
        let unknown = leaves.find(|leaf| !self.llvm_accepts(leaf));
        Err(unknown
            .and_then(|leaf| self.explain_unknown(leaf))
            .unwrap_or_else(|| refusal.trim_end().to_owned()))
    }

    fn llvm_accepts(&self, element: &Element) -> bool {
        self.llvm.check_pipeline(&element.to_string()).is_ok()
    }

    /// Names a pass that nobody knows. Where only its parameters are wrong, LLVM's message is better.
    fn explain_unknown(&self, leaf: &Element) -> Option<String> {
        let refusal = self.llvm.check_pipeline(&leaf.to_string()).err()?;
        if !refusal.0.starts_with("unknown pass name") {
            return None;
        }
        let names = || self.registry.iter().map(|info| info.name);
        let qualified = leaf.parameters.first().map(|first| format!("{}<{first}>", leaf.name));
        let llvm_name = || {
            let mut renamed =
                one_slip_away(&leaf.name).into_iter().map(|name| Element { name, ..leaf.clone() });
            renamed.find(|element| self.llvm_accepts(element)).map(|element| element.to_string())
        };
        let kerf_name = qualified.and_then(|name| nearest(&name, names().filter(|name| name.contains('<'))));
        let kerf_name = kerf_name.or_else(|| nearest(&leaf.name, names()));
        let suggestion = kerf_name.map(str::to_owned).or_else(llvm_name);
        Some(format!("unknown pass '{leaf}'{}", did_you_mean(suggestion.as_deref())))
    }
}
