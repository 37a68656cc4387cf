use kerf_machine::{Cost, Size};

use crate::{check, costs, mcu};

#[test]
fn a_value_waits_for_a_call_in_a_saved_register() {
    let ir = "declare i64 @g()\ndefine i64 @f(i64 %a) {\ne: %v = call i64 @g()\n%r = add i64 %v, %a\nret i64 %r\n}";
    // addi sp, sd ra, sd s0, mv, call, add, ld s0, ld ra, addi sp, ret
    check("", ir, "e 10/14");
    assert_eq!(costs("", ir).1.frame_words, 2);
    // addi sp, sd ra, sd a0, call, ld, stall, add, ld ra, addi sp, ret
    check("registers.integer.saved=0", ir, "e 9/14");
}

#[test]
fn a_tail_call_needs_no_frame() {
    let ir = "declare i64 @g(i64, i64)\ndefine i64 @f(i64 %a) {\ne: %r = tail call i64 @g(i64 5, i64 %a)\nret i64 %r\n}";
    // mv a1, li a0, j
    check("", ir, "e 3/5");
}

#[test]
fn an_early_return_skips_the_prologue() {
    let ir = "
declare void @g()
define void @f(i1 %rare) {
entry:
  br i1 %rare, label %slow, label %done
slow:
  call void @g()
  br label %done
done:
  ret void
}";
    // beqz | addi sp, sd ra, call, ld ra, addi sp | ret
    check("", ir, "entry 1/1, slow 5/7, done 1/3, entry>done 0/2");
}

#[test]
fn a_cut_pays_for_the_registers_that_live_across_it() {
    let ir = "
declare void @kerf_checkpoint()
define void @f(ptr %p, double %x, i64 %unused) {
e:
  %local = alloca [3 x i64]
  %v = load i64, ptr %p, align 8
  call void @kerf_checkpoint()
  store i64 %v, ptr %local, align 8
  store double %x, ptr %p, align 8
  call void @kerf_checkpoint()
  ret void
}";
    let (_, costs) = costs("cut.fixed.instructions=5 cut.fixed.cycles=10 cut.register.cycles=2", ir);
    let cuts: Vec<_> =
        costs.cuts.iter().map(|cut| (cut.registers, cut.cost.instructions, cut.cost.cycles)).collect();
    assert_eq!(cuts, [(3, 8, 16), (0, 5, 10)]);
    assert_eq!((costs.frame_words, costs.library_calls.len()), (3, 0));
    // addi sp, ld, stall | sd, fsd | addi sp, ret
    check("", ir, "e 6/9");
}

fn copy(bytes: &str, alignment: u32) -> String {
    format!(
        "define void @f(ptr %to, ptr %from, i64 %n) {{
        e: call void @llvm.memcpy.p0.p0.i64(ptr align {alignment} %to, ptr align {alignment} %from, i64 {bytes}, i1 false)
        ret void }}"
    )
}

fn library_calls(ir: &str) -> Vec<(String, Option<Size>)> {
    costs("", ir).1.library_calls.into_iter().map(|call| (call.name, call.cost.size)).collect()
}

#[test]
fn a_small_aligned_copy_is_expanded() {
    // ld, ld, sd, sd, ret
    check("", &copy("16", 8), "e 5/7");
    assert_eq!(library_calls(&copy("16", 8)), []);
    for ir in [copy("16", 1), copy("72", 8), copy("%n", 8)] {
        assert_eq!(library_calls(&ir), [("memcpy".to_owned(), Some(Size::Argument(2)))]);
    }
}

#[test]
fn what_the_machine_cannot_do_is_a_library_call() {
    for (ty, instruction, names) in [
        ("double", "frem double %a, %a", &["fmod"][..]),
        ("i128", "udiv i128 %a, %a", &["__divti3"]),
        ("fp128", "fmul fp128 %a, %a", &["__multf3"]),
        ("<2 x float>", "call <2 x float> @llvm.sin.v2f32(<2 x float> %a)", &["sinf", "sinf"]),
        ("double", "call double @llvm.sqrt.f64(double %a)", &[]),
    ] {
        let calls =
            library_calls(&format!("define {ty} @f({ty} %a) {{\n%r = {instruction}\nret {ty} %r\n}}"));
        assert_eq!(calls, names.iter().map(|&name| (name.to_owned(), None)).collect::<Vec<_>>());
    }
}

#[test]
fn a_library_call_costs_a_fixed_part_and_its_size() {
    let machine = mcu(
        "library.call.memcpy=10 library.unit.memcpy=0.25 library.cycles_per_instruction=2 library.default=7",
    );
    assert_eq!(machine.library_cost("memcpy").of(400), Cost { instructions: 110, cycles: 220 });
    assert_eq!(machine.library_cost("unheard_of").of(400), Cost { instructions: 7, cycles: 14 });
}
