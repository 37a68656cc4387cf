; What attributes and metadata promise. These also pin the bits of `memory(...)`.

@global = global i32 0

declare void @nothing(ptr) memory(none)
declare void @reads_argument(ptr) memory(argmem: read)
declare void @writes_argument(ptr) memory(argmem: write)
declare void @reads_others(ptr) memory(read, argmem: none, inaccessiblemem: none, errnomem: none)
declare void @writes_errno(ptr) memory(errnomem: write)
declare void @writes_hidden(ptr) memory(inaccessiblemem: write)
declare void @borrows(ptr captures(none) readonly)
declare ptr @__errno_location() memory(none)
declare void @llvm.experimental.noalias.scope.decl(metadata)

;= kinds_of_memory memory: flow local>read same; output local>write same; flow global>others same
;= kinds_of_memory memory: anti read>write same
define void @kinds_of_memory(ptr noalias %p) {
  store i32 1, ptr %p ; local
  store i32 1, ptr @global ; global
  call void @nothing(ptr captures(none) %p) ; nothing
  call void @reads_argument(ptr captures(none) %p) ; read
  call void @writes_argument(ptr captures(none) %p) ; write
  call void @reads_others(ptr captures(none) %p) ; others
  ret void
}

;= errno memory: flow sets>load same
define i32 @errno() {
  %errno = call ptr @__errno_location()
  call void @writes_hidden(ptr null) ; hidden
  call void @writes_errno(ptr null) ; sets
  %value = load i32, ptr %errno ; load
  ret i32 %value
}

;= hidden memory: output first>second same
define void @hidden() {
  call void @writes_hidden(ptr null) ; first
  store i32 1, ptr @global ; global
  call void @writes_hidden(ptr null) ; second
  ret void
}

;= borrowed memory: flow store>call same; flow store>load same
define i32 @borrowed() {
  %local = alloca i32
  store i32 1, ptr %local ; store
  call void @borrows(ptr %local) ; call
  %value = load i32, ptr %local ; load
  ret i32 %value
}

; A scope declared before the loop holds for all of it.
;= scope_around_the_loop memory: output store>store 1..
define void @scope_around_the_loop(ptr %p, ptr %q) {
entry:
  call void @llvm.experimental.noalias.scope.decl(metadata !2)
  br label %loop
loop:
  %value = load i1, ptr %q, !noalias !2 ; load
  store i8 0, ptr %p, !alias.scope !2 ; store
  br i1 %value, label %loop, label %exit
exit:
  ret void
}

;= scope_in_the_loop memory: output store>store 1..; flow store>load 1..; anti load>store 1..
define void @scope_in_the_loop(ptr %p, ptr %q) {
entry:
  br label %loop
loop:
  call void @llvm.experimental.noalias.scope.decl(metadata !2)
  %value = load i1, ptr %q, !noalias !2 ; load
  store i8 0, ptr %p, !alias.scope !2 ; store
  br i1 %value, label %loop, label %exit
exit:
  ret void
}

;= atomics memory: flow add>swap same; anti add>swap same; output add>swap same
define void @atomics(ptr %p) {
  %next = getelementptr i8, ptr %p, i64 4
  %old = atomicrmw add ptr %p, i32 1 monotonic ; add
  store i32 0, ptr %next ; beside
  %pair = cmpxchg ptr %p, i32 0, i32 1 monotonic monotonic ; swap
  ret void
}

@count = internal global i32 0

define internal void @reset() {
  store i32 0, ptr @count
  ret void
}

;= local_equivalent memory: flow call>load same
define i32 @local_equivalent() {
  call void dso_local_equivalent @reset() ; call
  %value = load i32, ptr @count ; load
  ret i32 %value
}

!0 = distinct !{!0}
!1 = distinct !{!1, !0}
!2 = !{!1}
