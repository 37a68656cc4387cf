//! What type tags and alias scopes say of two accesses.

use rustc_hash::FxHashMap;

use crate::address::{Evolution, Level};
use crate::{AliasTags, BlockId, FuncId, Metadata, Program, ScopeId, ScopeListId, TbaaTag, TbaaTypeId};

/// Type graphs are acyclic and shallow; this only guards against one that is not.
const DEEPEST_TYPE: usize = 256;

/// Whether the language's type rules let two accesses overlap: one must be to a subobject of the other.
pub(super) fn types_may_alias(metadata: &Metadata, first: TbaaTag, second: TbaaTag) -> bool {
    if first == second {
        return true;
    }
    let ancestors = |start: TbaaTypeId| {
        std::iter::successors(Some(start), |&ty| Some(metadata.tbaa_types[ty].fields.first()?.1))
            .take(DEEPEST_TYPE)
    };
    // Types under different roots, as of two languages, say nothing of each other.
    let Some(common) = ancestors(first.access).find(|&ty| ancestors(second.access).any(|other| other == ty))
    else {
        return true;
    };
    let holds = |outer: TbaaTag, inner: TbaaTag| {
        if outer.access == outer.base && outer.access == common {
            return Some(true);
        }
        let path = std::iter::successors(Some((outer.base, outer.offset)), |&(ty, offset)| {
            let &(start, field) = metadata.tbaa_types[ty].fields.iter().rfind(|field| field.0 <= offset)?;
            Some((field, offset - start))
        });
        let (ty, offset) = path.take(DEEPEST_TYPE).find(|step| step.0 == inner.base)?;
        Some(offset == inner.offset || ty == outer.access || inner.base == inner.access)
    };
    holds(first, second).or_else(|| holds(second, first)).unwrap_or(false)
}

/// Where a function declares each of its alias scopes.
pub(super) struct Scopes(FxHashMap<ScopeId, Vec<BlockId>>);

impl Scopes {
    pub fn new(program: &Program, function: FuncId) -> Self {
        let mut declared = FxHashMap::<_, Vec<_>>::default();
        for inst in program[function].insts.iter().map(|inst| &program[inst]) {
            for list in inst.call().and_then(|call| call.declared_scope).into_iter() {
                program.metadata.scope_lists[list]
                    .iter()
                    .for_each(|scope| declared.entry(scope.id).or_default().push(inst.block));
            }
        }
        Self(declared)
    }

    /// Whether scopes keep two accesses apart at `level`.
    ///
    /// A scope from an inlined `restrict` holds from one execution of its declaration to the next. One with
    /// no declaration comes from a run-time test before a loop, and holds for one run of that loop.
    pub fn separate(
        &self,
        evolution: &Evolution,
        tags: [AliasTags; 2],
        blocks: [BlockId; 2],
        level: Level,
    ) -> bool {
        let lists = &evolution.program.metadata.scope_lists;
        let holds = |scope: ScopeId| match self.0.get(&scope) {
            Some(homes) => homes.iter().all(|&home| evolution.is_steady(home, blocks, level)),
            None => {
                let [first, second] = blocks.map(|block| evolution.control.loops.innermost(block));
                first == second
                    && (level == Level::SameIteration || first.map(Level::CarriedBy) == Some(level))
            }
        };
        let excludes = |scopes: Option<ScopeListId>, noalias: Option<ScopeListId>| {
            scopes.zip(noalias).is_some_and(|(scopes, noalias)| {
                let mut domains = lists[scopes].chunk_by(|left, right| left.domain == right.domain);
                domains.any(|domain| {
                    domain.iter().all(|scope| lists[noalias].contains(scope) && holds(scope.id))
                })
            })
        };
        excludes(tags[0].scopes, tags[1].noalias) || excludes(tags[1].scopes, tags[0].noalias)
    }
}
