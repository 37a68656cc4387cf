; Calls of functions that a program need not link, and the call that a simulator listens to.

declare extern_weak i32 @fegetenv(ptr) nounwind

define void @optional_fegetenv(ptr %argument) alwaysinline nounwind {
  %linked = icmp ne ptr @fegetenv, null
  br i1 %linked, label %call, label %absent
call:
  call i32 @fegetenv(ptr %argument)
  ret void
absent:
  ret void
}

define i32 @optional_libm() alwaysinline nounwind {
  %linked = icmp ne ptr @fegetenv, null
  %result = zext i1 %linked to i32
  ret i32 %result
}

declare extern_weak i32 @fesetenv(ptr) nounwind

define void @optional_fesetenv(ptr %argument) alwaysinline nounwind {
  %linked = icmp ne ptr @fesetenv, null
  br i1 %linked, label %call, label %absent
call:
  call i32 @fesetenv(ptr %argument)
  ret void
absent:
  ret void
}

declare extern_weak i32 @fetestexcept(i32) nounwind

define i32 @optional_fetestexcept() alwaysinline nounwind {
  %linked = icmp ne ptr @fetestexcept, null
  br i1 %linked, label %call, label %absent
call:
  %result = call i32 @fetestexcept(i32 -1)
  ret i32 %result
absent:
  ret i32 0
}

declare extern_weak i32 @feraiseexcept(i32) nounwind

define void @optional_feraiseexcept(i32 %argument) alwaysinline nounwind {
  %linked = icmp ne ptr @feraiseexcept, null
  br i1 %linked, label %call, label %absent
call:
  call i32 @feraiseexcept(i32 %argument)
  ret void
absent:
  ret void
}

declare extern_weak void @__tsan_acquire(ptr) nounwind

define void @optional_tsan_acquire(ptr %argument) alwaysinline nounwind {
  %linked = icmp ne ptr @__tsan_acquire, null
  br i1 %linked, label %call, label %absent
call:
  call void @__tsan_acquire(ptr %argument)
  ret void
absent:
  ret void
}

declare extern_weak void @__tsan_release(ptr) nounwind

define void @optional_tsan_release(ptr %argument) alwaysinline nounwind {
  %linked = icmp ne ptr @__tsan_release, null
  br i1 %linked, label %call, label %absent
call:
  call void @__tsan_release(ptr %argument)
  ret void
absent:
  ret void
}

define void @kerf_v1_pipeline_mark(ptr %name, i32 %mark, i64 %number) noinline nounwind {
  ret void
}
