; Control flow and attributes that C does not readily produce.

@x = global i32 0

declare void @may_throw()
declare i32 @__gxx_personality_v0(...)
declare i32 @elsewhere(i32)
declare noalias ptr @malloc(i64)

; The cheapest place is a critical edge, which a switch takes twice and a phi names.
define i32 @critical_edge(i32 %which) {
entry:
  %old = load i32, ptr @x
  switch i32 %which, label %other [ i32 1, label %join
                                    i32 2, label %join ], !prof !0
other:
  call void @may_throw()
  br label %join
join:
  %new = phi i32 [ %old, %entry ], [ %old, %entry ], [ 7, %other ]
  %next = add i32 %new, 1
  store i32 %next, ptr @x
  ret i32 %new
}

; A cut after an invoke goes on both edges, and after the landing pad.
define void @invoke(i1 %skip) personality ptr @__gxx_personality_v0 {
entry:
  br i1 %skip, label %done, label %try
try:
  invoke void @may_throw() to label %done unwind label %pad
done:
  ret void
pad:
  %caught = landingpad { ptr, i32 } cleanup
  store i32 1, ptr @x
  resume { ptr, i32 } %caught
}

; Nothing may follow a musttail call, so its caller closes the region.
define internal i32 @must_tail(i32 %n) {
  %result = musttail call i32 @elsewhere(i32 %n)
  ret i32 %result
}

define i32 @calls_must_tail() {
  %result = call i32 @must_tail(i32 1)
  ret i32 %result
}

; An edge of an indirectbr cannot be split, however cold it is.
define void @computed_goto(ptr %target, i1 %skip) {
entry:
  br i1 %skip, label %write, label %read
read:
  %old = load i32, ptr @x
  %zero = icmp eq i32 %old, 0
  %where = select i1 %zero, ptr %target, ptr blockaddress(@computed_goto, %write)
  indirectbr ptr %where, [label %write, label %done]
write:
  store i32 1, ptr @x
  br label %done
done:
  ret void
}

; Dominance means nothing here.
define void @unreachable_code() {
  ret void
dead:
  %old = load i32, ptr @x
  %next = add i32 %old, 1
  store i32 %next, ptr @x
  br label %dead
}

; What would let LLVM move an access across a cut goes, in the callers too.
define internal void @promises(ptr noalias %p) #0 {
  %old = load i32, ptr %p
  %next = add i32 %old, 1
  store i32 %next, ptr %p
  ret void
}

define void @promises_too(ptr noalias %p) #0 {
  call void @promises(ptr noalias %p) #0
  ret void
}

define void @fresh_memory() {
  %p = call noalias ptr @malloc(i64 4)
  call void @promises(ptr %p)
  ret void
}

; With no cut, the promises stay.
define i32 @keeps_promises(ptr noalias %p) #0 {
  %value = load i32, ptr %p
  ret i32 %value
}

attributes #0 = { nofree nosync nounwind willreturn memory(argmem: readwrite) }
!0 = !{!"branch_weights", i32 1000, i32 1, i32 1}
