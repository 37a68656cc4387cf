; Accesses that are not plain loads and stores. The lines that begin with `;=` are all the dependences,
; between positions in main.
@a = global [8 x i32] zeroinitializer
@b = global [8 x i32] zeroinitializer
@c = global [8 x i32] zeroinitializer

define i32 @main() {
  ;= flow 0 -> 2
  call void @llvm.masked.store(<4 x i32> splat (i32 1), ptr @a, <4 x i1> <i1 1, i1 0, i1 1, i1 0>)
  %off = load i32, ptr getelementptr (i32, ptr @a, i64 1)
  %on = load i32, ptr getelementptr (i32, ptr @a, i64 2)
  ;= anti 1 -> 3
  call void @llvm.masked.scatter(<2 x i32> splat (i32 1), <2 x ptr> <ptr getelementptr (i32, ptr @a, i64 1), ptr @a>, <2 x i1> <i1 1, i1 0>)
  ;= flow 0 -> 4
  %gathered = call <2 x i32> @llvm.masked.gather(<2 x ptr> <ptr getelementptr (i32, ptr @a, i64 1), ptr @a>, <2 x i1> <i1 0, i1 1>, <2 x i32> poison)

  ;= flow 5 -> 6
  call void @llvm.masked.compressstore(<4 x i32> splat (i32 1), ptr @b, <4 x i1> <i1 0, i1 0, i1 0, i1 1>)
  call void @llvm.memcpy(ptr @c, ptr @b, i64 4, i1 false)
  ;= flow 6 -> 7
  ;= output 6 -> 7
  %old = atomicrmw add ptr @c, i32 1 seq_cst
  ;= output 7 -> 8
  call void @llvm.memset(ptr getelementptr (i8, ptr @c, i64 3), i8 0, i64 2, i1 false)
  call void @llvm.memset(ptr @c, i8 0, i64 0, i1 false)
  ret i32 0
}
