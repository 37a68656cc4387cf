; Programs whose cycles can be worked out by hand. A load takes 2 cycles, and a taken branch or a return
; loses 2.

@near = global [64 x i32] zeroinitializer, align 64
@far = global [1000000 x i32] zeroinitializer

; mul, add, branch. The branch ends the block when the product is there.
define void @multiply(i64 %n) {
entry:
  br label %loop
loop:
  %left = phi i64 [ %n, %entry ], [ %next, %loop ]
  %square = mul i64 %left, %left
  call void asm sideeffect "", "r"(i64 %square)
  %next = add i64 %left, -1
  %done = icmp eq i64 %next, 0
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

; load, add, branch
define void @read(i64 %n, i64 %is_far) {
entry:
  %which = icmp ne i64 %is_far, 0
  %data = select i1 %which, ptr @far, ptr @near
  br label %loop
loop:
  %left = phi i64 [ %n, %entry ], [ %next, %loop ]
  %value = load volatile i32, ptr %data
  %next = add i64 %left, -1
  %done = icmp eq i64 %next, 0
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

; Four loads that do not wait for each other, `stride` words apart.
define void @gather(i64 %n, i64 %stride) {
entry:
  %second = getelementptr i32, ptr @near, i64 %stride
  %third = getelementptr i32, ptr %second, i64 %stride
  %fourth = getelementptr i32, ptr %third, i64 %stride
  br label %loop
loop:
  %left = phi i64 [ %n, %entry ], [ %next, %loop ]
  %a = load volatile i32, ptr @near
  %b = load volatile i32, ptr %second
  %c = load volatile i32, ptr %third
  %d = load volatile i32, ptr %fourth
  %next = add i64 %left, -1
  %done = icmp eq i64 %next, 0
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

define void @copy(i64 %n, i64 %bytes) {
entry:
  br label %loop
loop:
  %left = phi i64 [ %n, %entry ], [ %next, %loop ]
  call void @llvm.memcpy.p0.p0.i64(ptr @near, ptr @far, i64 %bytes, i1 false)
  %next = add i64 %left, -1
  %done = icmp eq i64 %next, 0
  br i1 %done, label %exit, label %loop
exit:
  ret void
}
