//! Each expectation comes from the assembly in its comment. On `mcu` a load takes 2 cycles, a
//! multiplication 3 and a division 20; a call, a return or a taken branch loses 2 more.

use crate::{check, costs};

/// A one-block function of `%a`, `%b` and `%p` that returns `%r`. The `ret` adds 1/3 to `body`.
fn returning(ty: &str, body: &str) -> String {
    format!(
        "define {ty} @f({ty} %a, {ty} %b, ptr %p) {{\ne:\n{}\nret {ty} %r\n}}\n@g = global i64 0",
        body.replace("; ", "\n")
    )
}

#[test]
fn straight_code() {
    for (ty, body, expected) in [
        // add
        ("i64", "%r = add i64 %a, %b", "e 2/4"),
        // addi
        ("i64", "%r = add i64 %a, 2047", "e 2/4"),
        // lui, addi, xor
        ("i64", "%r = xor i64 %a, 100000", "e 4/6"),
        // ld 16(p), stall, add
        (
            "i64",
            "%q = getelementptr i8, ptr %p, i64 16; %v = load i64, ptr %q, align 8; %r = add i64 %v, %a",
            "e 3/6",
        ),
        // ld, xor in its shadow, add
        ("i64", "%x = xor i64 %a, %b; %v = load i64, ptr %p, align 8; %r = add i64 %v, %x", "e 4/6"),
        // slli, add, ld
        ("i64", "%q = getelementptr i64, ptr %p, i64 %a; %r = load i64, ptr %q, align 8", "e 4/6"),
        // lui, ld
        ("i64", "%r = load i64, ptr @g, align 8", "e 3/5"),
        // lbu
        ("i64", "%v = load i8, ptr %p; %r = zext i8 %v to i64", "e 2/4"),
        // slli, srli
        ("i64", "%t = trunc i64 %a to i32; %r = zext i32 %t to i64", "e 3/5"),
        // mul, two stalls, add
        ("i64", "%m = mul i64 %a, %b; %r = add i64 %m, %b", "e 3/7"),
        // slli, add
        ("i64", "%r = mul i64 %a, 9", "e 3/5"),
        // div
        ("i64", "%r = sdiv i64 %a, %b", "e 2/23"),
        // srli
        ("i64", "%r = udiv i64 %a, 8", "e 2/4"),
        // blt taken half the time, mv
        ("i64", "%c = icmp slt i64 %a, %b; %r = select i1 %c, i64 %a, i64 %b", "e 3/6"),
        // mulhu
        (
            "i64",
            "%x = zext i64 %a to i128; %y = zext i64 %b to i128; %m = mul i128 %x, %y; %h = lshr i128 %m, 64; %r = trunc i128 %h to i64",
            "e 2/4",
        ),
        // add; add, sltu, add
        ("i128", "%r = add i128 %a, %b", "e 5/7"),
        // four adds
        ("<4 x i32>", "%r = add <4 x i32> %a, %b", "e 5/7"),
        // fmul, three stalls, fadd
        ("double", "%m = fmul double %a, %b; %r = fadd double %m, %b", "e 3/8"),
        // srli, slli, or
        ("i64", "%r = call i64 @llvm.fshl.i64(i64 %a, i64 %a, i64 7)", "e 4/6"),
        // nothing
        ("i64", "%s = insertvalue {i64, i64} poison, i64 %a, 1; %r = extractvalue {i64, i64} %s, 1", "e 1/3"),
    ] {
        check("", &returning(ty, body), expected);
    }
}

#[test]
fn keys_change_the_costs() {
    let large = returning("i64", "%r = xor i64 %a, 100000");
    check("isa.immediate_bits=20", &large, "e 2/4");
    check("pipeline.taken_branch=0 latency.alu=2", &large, "e 4/6");

    // Two lbu, slli, or; or else one lhu.
    let misaligned = returning("i64", "%v = load i16, ptr %p, align 1; %r = zext i16 %v to i64");
    check("", &misaligned, "e 5/8");
    check("isa.unaligned_access=true", &misaligned, "e 2/4");

    // Two lw, two sw: a copy need not join its pieces.
    let copy = "%v = load i64, ptr %p, align 4; store i64 %v, ptr %p, align 4; %r = freeze i64 %a";
    check("", &returning("i64", copy), "e 5/7");

    // div, xor, add: the xor hides in the division unless that blocks.
    let divide = returning("i64", "%d = udiv i64 %a, %b; %x = xor i64 %a, %b; %r = add i64 %d, %x");
    check("", &divide, "e 4/25");
    check("pipeline.blocking_divide=false", &divide, "e 4/24");
}

#[test]
fn a_narrow_target_splits_wide_integers() {
    check(
        "",
        &format!("target datalayout = \"p:32:32\"\n{}", returning("i64", "%r = xor i64 %a, %b")),
        "e 3/5",
    );
}

const SUM: &str = "
define i64 @f(ptr %a, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %sum = phi i64 [0, %entry], [%more, %loop]
  %at = getelementptr inbounds i64, ptr %a, i64 %i
  %value = load i64, ptr %at, align 8
  %more = add i64 %sum, %value
  %next = add nuw nsw i64 %i, 1
  %done = icmp eq i64 %next, %n
  br i1 %done, label %exit, label %loop
exit:
  ret i64 %more
}";

#[test]
fn a_loop_steps_a_pointer_and_drops_its_counter() {
    // li sum; slli, add for the end | ld, addi, add, bne | ret
    check("", SUM, "entry 3/3, loop 4/4, exit 1/3, loop>loop 0/2");
}

#[test]
fn a_counter_with_another_use_stays() {
    let ir = SUM
        .replace("%more = add i64 %sum, %value", "%mixed = xor i64 %value, %i\n%more = add i64 %sum, %mixed");
    // li sum, li i | ld, addi, xor, addi, add, bne | ret
    check("", &ir, "entry 2/2, loop 6/6, exit 1/3, loop>loop 0/2");
}

#[test]
fn unoptimised_code_keeps_its_counter_and_its_jumps() {
    // li sum, li i, j | slli, add, ld, addi, add, bne | j, ret
    check(
        "",
        &SUM.replace("%n) {", "%n) noinline optnone {"),
        "entry 3/5, loop 6/6, exit 2/6, loop>loop 0/2",
    );
}

#[test]
fn a_large_constant_is_built_before_the_loop() {
    let ir = SUM.replace(
        "%more = add i64 %sum, %value",
        "%mixed = xor i64 %value, 100000\n%more = add i64 %sum, %mixed",
    );
    check("", &ir, "entry 5/5, loop 5/5, exit 1/3, loop>loop 0/2");
}

#[test]
fn debug_information_costs_nothing() {
    let ir = SUM
        .replace("%n) {", "%n) !dbg !2 {")
        .replace("  %next =", "#dbg_value(ptr %at, !3, !DIExpression(), !4)\n%next =");
    let metadata = r#"
        !llvm.dbg.cu = !{!0}
        !llvm.module.flags = !{!5}
        !0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
        !1 = !DIFile(filename: "a.c", directory: "")
        !2 = distinct !DISubprogram(name: "f", file: !1, unit: !0, spFlags: DISPFlagDefinition)
        !3 = !DILocalVariable(name: "at", scope: !2)
        !4 = !DILocation(line: 1, scope: !2)
        !5 = !{i32 2, !"Debug Info Version", i32 3}"#;
    assert_eq!(costs("", &(ir + metadata)).1, costs("", SUM).1);
}

#[test]
fn one_arm_of_a_diamond_branches_and_the_other_jumps() {
    let ir = "
define void @f(ptr %p, i64 %a, i64 %b) {
entry:
  %less = icmp slt i64 %a, %b
  br i1 %less, label %then, label %else, !prof !{!\"branch_weights\", i32 9, i32 1}
then:
  store i64 %a, ptr %p, align 8
  br label %join
else:
  store i64 %b, ptr %p, align 8
  br label %join
join:
  store volatile i64 0, ptr %p, align 8
  store volatile i64 0, ptr %p, align 8
  ret void
}";
    // bge | sd | (taken) sd, j | sd, sd, ret
    check("", ir, "entry 1/1, then 1/1, else 2/6, join 3/5");
}

#[test]
fn phis_that_swap_need_moves() {
    let ir = "
define void @f(ptr %p, i64 %a, i64 %b) {
entry:
  br label %loop
loop:
  %x = phi i64 [%a, %entry], [%y, %loop]
  %y = phi i64 [%b, %entry], [%x, %loop]
  store volatile i64 %x, ptr %p, align 8
  br label %loop
}";
    // sd, mv, mv, j
    check("", ir, "entry 0/0, loop 4/6");
}

fn switch(values: &[i64]) -> String {
    let cases: String = values.iter().map(|value| format!("i64 {value}, label %c{value} ")).collect();
    let blocks: String = values.iter().map(|value| format!("c{value}: ret void\n")).collect();
    format!(
        "define void @f(i64 %x) {{\ne: switch i64 %x, label %other [{cases}]\n{blocks}other: ret void\n}}"
    )
}

#[test]
fn a_switch_is_a_chain_of_tests_or_a_table() {
    // beqz | li, beq
    check("", &switch(&[0, 7]), "e 0/0, c0 2/6, c7 4/8, other 4/6");
    // li, bltu | lui, addi, slli, add, lw, stall, jr
    let cases = (0..5).map(|case| format!("c{case} 9/14, ")).collect::<String>();
    check("", &switch(&[0, 1, 2, 3, 4]), &format!("e 0/0, {cases}other 3/7"));
}

#[test]
fn values_that_find_no_register_are_stored_and_loaded_once() {
    let loads: String = (0..6).map(|at| format!("%v{at} = load volatile i64, ptr @g, align 8\n")).collect();
    let stores: String = (0..6).map(|at| format!("store volatile i64 %v{at}, ptr @g, align 8\n")).collect();
    let ir = format!("@g = global i64 0\ndefine void @f() {{\n{loads}{stores}ret void\n}}");
    let figures = |count: u32| {
        let keys = format!(
            "registers.integer.count={count} registers.integer.saved=0 registers.integer.arguments=1"
        );
        let costs = costs(&keys, &ir).1;
        let block = costs.blocks.values().next().copied().unwrap();
        (block.cost.instructions, block.stack_writes, costs.frame_words)
    };
    // lui, six ld, six sd, ret
    assert_eq!(figures(7), (14, 0, 0));
    // Two more sd and ld, and the stack pointer moves twice.
    assert_eq!(figures(5), (20, 2, 2));
}

#[test]
fn a_wide_core_issues_independent_operations_together() {
    // Four operations on the parameters, two on those, one on those, and the return beside the last.
    let tree = "%s = add i64 %a, %b; %t = xor i64 %a, %b; %u = and i64 %a, %b; %v = or i64 %a, %b; \
                %x = xor i64 %s, %t; %y = sub i64 %u, %v; %r = and i64 %x, %y";
    let chain = "%s = add i64 %a, %b; %t = xor i64 %s, %b; %r = and i64 %t, %a";
    let division = "%s = sdiv i64 %a, %b; %t = xor i64 %a, %b; %r = and i64 %s, %t";
    for (body, width, expected) in [
        (tree, 1, "e 8/10"),
        (tree, 2, "e 8/6"),
        (tree, 4, "e 8/5"),
        (tree, 16, "e 8/5"),
        (chain, 4, "e 4/5"),
        (division, 4, "e 4/24"),
    ] {
        check(&format!("issue_width={width}"), &returning("i64", body), expected);
    }
}
