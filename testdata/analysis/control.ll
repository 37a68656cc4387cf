; Control flow, frequencies, and the data and control edges of the graph.

declare void @abort() cold noreturn

;= diamond post-dominators: entry join; left join; right join
;= diamond controllers: entry>left; entry>right
;= diamond frequencies: entry 1.00; left 0.50; right 0.50; join 1.00
;= diamond registers: control branch>left same; control branch>right same; control left>phi same; control right>phi same
define i32 @diamond(i1 %c) {
entry:
  br i1 %c, label %left, label %right ; branch
left:
  br label %join ; left
right:
  br label %join ; right
join:
  %value = phi i32 [ 1, %left ], [ 2, %right ] ; phi
  ret i32 %value
}

; The last test decides the next iteration, and the first decides the rest of this one.
;= two_exits controllers: head>latch; latch>head next
;= two_exits loops: 1 head latch
define void @two_exits(i1 %c, i1 %d) {
entry:
  br label %head
head:
  br i1 %c, label %exit, label %latch
latch:
  br i1 %d, label %head, label %exit
exit:
  ret void
}

;= nest loops: 1 outer inner latch; 2 inner
;= nest controllers: latch>outer next; latch>inner next; latch>latch next; inner>inner next
;= nest frequencies: entry 1.00; outer 32.00; inner 1024.00; latch 32.00; exit 1.00
define void @nest(i1 %c, i1 %d) {
entry:
  br label %outer
outer:
  br label %inner
inner:
  br i1 %c, label %inner, label %latch
latch:
  br i1 %d, label %outer, label %exit
exit:
  ret void
}

;= profiled frequencies: entry 1.00; loop 2.50; exit 1.00
define void @profiled(i1 %c, i1 %d) {
entry:
  br i1 %c, label %loop, label %exit, !prof !0
loop:
  br i1 %d, label %loop, label %exit, !prof !1
exit:
  ret void
}

;= failure frequencies: entry 1.00; fail 0.00; exit 1.00
define void @failure(i1 %c) {
entry:
  br i1 %c, label %fail, label %exit
fail:
  call void @abort()
  unreachable
exit:
  ret void
}

;= two_ways_in loops: 1 irreducible first second
;= two_ways_in back-edges: unknown
;= two_ways_in memory: anti load>store 1..; anti load>store same; flow store>load 1..; output store>store 1..
define void @two_ways_in(i1 %c, ptr %p) {
entry:
  br i1 %c, label %first, label %second
first:
  %more = load i1, ptr %p ; load
  br i1 %more, label %second, label %exit
second:
  store i8 0, ptr %p ; store
  br label %first
exit:
  ret void
}

;= endless controllers: entry>exit; entry>spin
;= endless loops: 1 spin
define void @endless(i1 %c) {
entry:
  br i1 %c, label %spin, label %exit
spin:
  br label %spin
dead:
  br label %dead
exit:
  ret void
}

; A sum over a list: the walk is one cycle, the sum another, and the load lies between them.
;= list cycles: branch next node test; load; add sum
;= list registers: data next>node 1; data node>next same; data node>load same; data next>test same
;= list registers: data test>branch same; data load>add same; data sum>add same; data add>sum 1
;= list registers: control branch>node 1; control branch>sum 1; control branch>load 1; control branch>add 1
;= list registers: control branch>next 1; control branch>test 1; control branch>branch 1
define void @list(ptr %first) {
entry:
  br label %loop
loop:
  %node = phi ptr [ %first, %entry ], [ %next, %loop ] ; node
  %sum = phi i64 [ 0, %entry ], [ %added, %loop ] ; sum
  %value = load i64, ptr %node ; load
  %added = add i64 %sum, %value ; add
  %next = load ptr, ptr %node ; next
  %more = icmp ne ptr %next, null ; test
  br i1 %more, label %loop, label %exit ; branch
exit:
  ret void
}

!0 = !{!"branch_weights", i32 1, i32 3}
!1 = !{!"branch_weights", i32 9, i32 1}
