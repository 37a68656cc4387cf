//! What type tags and alias scopes say of two accesses.
//!
//! Both are promises of the front end, read by LLVM's own rules. Real programs break the first in known ways, which
//! [`recycles_memory`] and the alias query look for before they trust it.

use rustc_hash::FxHashMap;

use crate::address::{Evolution, Level};
use crate::{
    AliasTags, BlockId, FuncId, InstId, Metadata, Op, Operand, Program, ScopeId, ScopeListId, TbaaTag,
    TbaaTypeId,
};

/// Type graphs are acyclic and shallow; this only guards against one that is not.
const DEEPEST_TYPE: usize = 256;
/// How many overlapping accesses each is compared with, which keeps the search linear.
const MOST_NEIGHBOURS: usize = 64;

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

/// Whether a function stores one type where it accesses another through the same pointer, as a free list
/// does when it takes an object back.
pub(super) fn recycles_memory(program: &Program, function: FuncId) -> bool {
    let mut accesses: Vec<_> =
        program[function].insts.iter().filter_map(|inst| typed_bytes(program, inst)).collect();
    accesses.sort_by_key(|access| (access.base, access.start));
    accesses.dedup();
    accesses.iter().enumerate().any(|(at, lower)| {
        let neighbours = accesses[at + 1..].iter().take(MOST_NEIGHBOURS);
        neighbours.take_while(|upper| upper.base == lower.base && upper.start < lower.end).any(|upper| {
            (lower.stores || upper.stores) && !types_may_alias(&program.metadata, lower.tag, upper.tag)
        })
    })
}

#[derive(PartialEq)]
struct TypedBytes {
    base: Operand,
    start: i64,
    end: i64,
    tag: TbaaTag,
    stores: bool,
}

fn typed_bytes(program: &Program, id: InstId) -> Option<TypedBytes> {
    let (tags, pointer, value) = match (&program[id].op, &program[id].operands[..]) {
        (Op::Load(tags), &[pointer]) => (tags, pointer, Operand::Inst(id)),
        (Op::Store(tags), &[value, pointer]) => (tags, pointer, value),
        _ => return None,
    };
    let field = |inst: InstId| match (&program[inst].op, &program[inst].operands[..]) {
        (Op::Gep(gep), &[base]) => Some((base, gep.offset)),
        _ => None,
    };
    let (base, start) =
        if let Operand::Inst(inst) = pointer { field(inst) } else { None }.unwrap_or((pointer, 0));
    let end = start.checked_add_unsigned(program.type_of(value).bytes?)?;
    // Locals and globals are told apart by their offsets, whatever their types.
    let is_declared = match base {
        Operand::Inst(inst) => matches!(program[inst].op, Op::Alloca { .. }),
        other => !matches!(other, Operand::Param(_)),
    };
    (!is_declared).then_some(TypedBytes {
        base,
        start,
        end,
        tag: tags.tbaa?,
        stores: value != Operand::Inst(id),
    })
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
