; A sum beside a block that nothing reaches, where LLVM lets an instruction use itself.
define double @sum(i32 %count, <2 x double> %pair) local_unnamed_addr {
entry:
  br label %loop
dead:
  %swapped = shufflevector <2 x double> %swapped, <2 x double> %pair, <2 x i32> <i32 1, i32 0>
  %added = fadd <2 x double> %swapped, %pair
  br label %dead
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %so_far = phi double [ 0.0, %entry ], [ %total, %loop ]
  %total = fadd double %so_far, 1.5
  %next = add i32 %i, 1
  %done = icmp eq i32 %next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret double %total
}
