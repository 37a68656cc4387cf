; Counters and addresses that wrap, and coefficients that overflow a careless analysis.

;= round_the_top back-edges: 9
define void @round_the_top() {
entry:
  br label %loop
loop:
  %i = phi i8 [ 250, %entry ], [ %next, %loop ]
  %next = add i8 %i, 1
  %more = icmp ne i8 %next, 4
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

;= steps_over_the_limit back-edges: unknown
define void @steps_over_the_limit() {
entry:
  br label %loop
loop:
  %i = phi i8 [ 0, %entry ], [ %next, %loop ]
  %next = add i8 %i, 2
  %more = icmp ne i8 %next, 7
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

;= hits_on_a_later_round back-edges: at most 255
define void @hits_on_a_later_round() {
entry:
  br label %loop
loop:
  %i = phi i8 [ 0, %entry ], [ %next, %loop ]
  %next = add i8 %i, 3
  %more = icmp ne i8 %next, 7
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

;= may_never_pass back-edges: unknown
define void @may_never_pass(i8 %n) {
entry:
  br label %loop
loop:
  %i = phi i8 [ 0, %entry ], [ %next, %loop ]
  %next = add i8 %i, 1
  %more = icmp ule i8 %next, %n
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

;= promises_to_pass back-edges: %n
define void @promises_to_pass(i8 %n) {
entry:
  br label %loop
loop:
  %i = phi i8 [ 0, %entry ], [ %next, %loop ]
  %next = add nuw i8 %i, 1
  %more = icmp ule i8 %next, %n
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

;= jumps_the_top back-edges: unknown
define void @jumps_the_top() {
entry:
  br label %loop
loop:
  %i = phi i8 [ 0, %entry ], [ %next, %loop ]
  %next = add i8 %i, 100
  %more = icmp slt i8 %next, 120
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

;= counts_down back-edges: 3
define void @counts_down() {
entry:
  br label %loop
loop:
  %i = phi i32 [ 10, %entry ], [ %next, %loop ]
  %next = add i32 %i, -3
  %more = icmp sgt i32 %next, 0
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; Four strides go once round the address space.
;= huge_stride memory: output a>a 1..9
define void @huge_stride(ptr %p) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %offset = shl i64 %i, 62
  %at = getelementptr i8, ptr %p, i64 %offset
  store i8 0, ptr %at ; a
  %next = add i64 %i, 1
  %more = icmp ne i64 %next, 10
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; The load of iteration 0 meets the store of iteration 140,000,000, and later ones lie further apart.
;= far_apart memory: anti b>a 140000000..
define void @far_apart(ptr %p) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %five = mul nsw i32 %i, 5
  %low = getelementptr inbounds i8, ptr %p, i32 %five
  store i8 0, ptr %low ; a
  %eight = mul nsw i32 %i, 8
  %far = add nsw i32 %eight, 700000000
  %high = getelementptr inbounds i8, ptr %p, i32 %far
  %value = load i8, ptr %high ; b
  %next = add nsw i32 %i, 1
  %more = icmp slt i32 %next, 160000001
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

;= least_coefficient memory: output b>a 1..2; output b>b 1..2; output a>b same; output a>b 1..2
define void @least_coefficient(ptr %p) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %six = mul i64 %i, 6
  %plain = getelementptr i8, ptr %p, i64 %six
  store i8 0, ptr %plain ; a
  %half = mul i64 %i, -9223372036854775808
  %offset = add i64 %half, 6
  %odd = getelementptr i8, ptr %p, i64 %offset
  store i8 1, ptr %odd ; b
  %next = add i64 %i, 1
  %more = icmp ne i64 %next, 3
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; The edge that brings the limit also shows it to be positive, so the counter need not go round.
;= checked_limit back-edges: %limit - 1
define void @checked_limit(i32 %given) {
entry:
  %positive = icmp sgt i32 %given, 0
  br i1 %positive, label %start, label %usual
usual:
  br label %start
start:
  %limit = phi i32 [ %given, %entry ], [ 64, %usual ]
  br label %loop
loop:
  %i = phi i32 [ 0, %start ], [ %next, %loop ]
  %next = add i32 %i, 1
  %more = icmp ne i32 %next, %limit
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; The limit is cut down to the counter's width, so its own value is only a bound.
;= truncated_limit back-edges: at most 255
define void @truncated_limit(i16 %given) {
entry:
  %wide = zext i16 %given to i32
  %limit = trunc i32 %wide to i8
  br label %loop
loop:
  %i = phi i8 [ 0, %entry ], [ %next, %loop ]
  %next = add i8 %i, 1
  %more = icmp ne i8 %i, %limit
  br i1 %more, label %loop, label %exit
exit:
  ret void
}

; Rounding down a number of at least 4 leaves at least 4.
;= rounded_limit back-edges: %limit - 1
define void @rounded_limit(i16 %given) {
entry:
  %wide = zext i16 %given to i32
  %more_than = add i32 %wide, 4
  %limit = and i32 %more_than, -4
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %next = add i32 %i, 1
  %more = icmp ne i32 %next, %limit
  br i1 %more, label %loop, label %exit
exit:
  ret void
}
