; A list walk with a fold, in a function whose attributes a pipeline makes false, and its caller.
define internal i32 @walk(ptr %head) nosync nofree nounwind memory(read) {
entry:
  br label %loop
loop:
  %node = phi ptr [ %head, %entry ], [ %next, %loop ]
  %sum = phi i32 [ 0, %entry ], [ %folded, %loop ]
  %field = getelementptr i8, ptr %node, i64 8
  %key = load i32, ptr %field
  %square = mul i32 %key, %key
  %quotient = udiv i32 %square, 1000003
  %remainder = urem i32 %quotient, 97
  %scaled = mul i32 %sum, 31
  %folded = add i32 %scaled, %remainder
  %next = load ptr, ptr %node
  %done = icmp eq ptr %next, null
  br i1 %done, label %exit, label %loop
exit:
  ret i32 %folded
}

define i32 @caller(ptr %head) nosync nofree nounwind memory(read) {
  %result = call i32 @walk(ptr %head) memory(read)
  ret i32 %result
}
