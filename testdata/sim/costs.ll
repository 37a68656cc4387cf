; Entry points whose costs can be worked out by hand.

@text = constant [11 x i8] c"0123456789\00"
@other = constant [11 x i8] c"0123x56789\00"
@buffer = global [4096 x i8] zeroinitializer
@measure = global ptr @strlen
@variable = global i64 0

declare ptr @memset(ptr, i32, i64)
declare i64 @strlen(ptr)
declare i32 @strcmp(ptr, ptr)
declare i32 @puts(ptr)
declare i32 @printf(ptr, ...)
declare void @kerf_checkpoint()

@format = constant [5 x i8] c"%ld\0A\00"

define void @count(i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ %n, %entry ], [ %next, %loop ]
  %next = add i64 %i, -1
  %again = icmp ne i64 %next, 0
  br i1 %again, label %loop, label %done
done:
  ret void
}

; Prints the cycles that counting takes, by the running clock.
define void @timed(i64 %n) {
  %start = call i64 @llvm.readcyclecounter()
  call void @count(i64 %n)
  %end = call i64 @llvm.readcyclecounter()
  %cycles = sub i64 %end, %start
  call i32 (ptr, ...) @printf(ptr @format, i64 %cycles)
  ret void
}

define void @library(i64 %n) {
  call ptr @memset(ptr @buffer, i32 0, i64 %n)
  call ptr @memset(ptr @buffer, i32 0, i64 1000)
  call i64 @strlen(ptr @text)
  %pointer = load volatile ptr, ptr @measure
  call i64 %pointer(ptr @text)
  call i32 @strcmp(ptr @text, ptr @other)
  call i32 @puts(ptr @text)
  ret void
}

define void @clear(ptr %to, i64 %bytes) noinline {
  call void @llvm.memset.p0.i64(ptr %to, i8 0, i64 %bytes, i1 false)
  ret void
}

; Has an array of `words` on the stack. Between its cuts it clears `on_stack` bytes of that, and
; `elsewhere` bytes of a global.
define void @cuts(i64 %words, i64 %on_stack, i64 %elsewhere) {
  %array = alloca i64, i64 %words
  call void @kerf_checkpoint()
  call void @clear(ptr %array, i64 %on_stack)
  call void @clear(ptr @buffer, i64 %elsewhere)
  call void @kerf_checkpoint()
  ret void
}

define void @put(ptr %to) noinline {
  store i64 1, ptr %to
  ret void
}

; Stores one word between its cuts, on the stack or not.
define void @store(i1 %on_stack) {
  %array = alloca [100 x i64]
  %to = select i1 %on_stack, ptr %array, ptr @variable
  call void @kerf_checkpoint()
  call void @put(ptr %to)
  call void @kerf_checkpoint()
  ret void
}

define i32 @mixed(i8 signext %small, double %real, ptr %string) {
  %wide = sext i8 %small to i32
  %whole = fptosi double %real to i32
  %length = call i64 @strlen(ptr %string)
  %narrow = trunc i64 %length to i32
  %partial = add i32 %wide, %whole
  %sum = add i32 %partial, %narrow
  ret i32 %sum
}
