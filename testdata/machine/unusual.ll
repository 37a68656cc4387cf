; Valid IR that C compilers rarely write.

@global = thread_local global i32 0
@alias = alias i32, ptr @global

declare i32 @personality(...)
declare { i64, double } @pair({}, [0 x i8], ptr byval([100 x i64]))

define [100000 x i8] @huge(ptr %p, i100000 %wide, <4096 x i8> %lanes, i32 %at) {
  %array = load [100000 x i8], ptr %p
  %byte = extractvalue [100000 x i8] %array, 99999
  %changed = insertvalue [100000 x i8] %array, i8 %byte, 7
  %square = mul i100000 %wide, %wide
  %zero = icmp eq i100000 %square, 0
  store i1 %zero, ptr %p
  %lane = extractelement <4096 x i8> %lanes, i32 %at
  %total = call i8 @llvm.vector.reduce.add.v4096i8(<4096 x i8> %lanes)
  %few = shufflevector <4096 x i8> %lanes, <4096 x i8> poison, <2 x i32> <i32 0, i32 9>
  store <2 x i8> %few, ptr %p
  store [4000000000 x {}] zeroinitializer, ptr %p
  ret [100000 x i8] %changed
}

define <2 x i128> @vectors(<2 x i128> %a, <vscale x 4 x i32> %s, <2 x ptr> %ps, i64 %at, <2 x i1> %mask) {
  %sum = add <vscale x 4 x i32> %s, splat (i32 1)
  %past = extractelement <vscale x 4 x i32> %sum, i32 9
  %stack = alloca <vscale x 4 x i32>
  %next = getelementptr <vscale x 4 x i32>, ptr %stack, i64 %at
  store <vscale x 4 x i32> %sum, ptr %next
  %each = getelementptr i32, <2 x ptr> %ps, i64 %at
  %spread = getelementptr i32, ptr @alias, <2 x i128> %a
  %gathered = call <2 x i128> @llvm.masked.gather.v2i128.v2p0(<2 x ptr> %spread, <2 x i1> %mask, <2 x i128> %a)
  %checked = call { <2 x i128>, <2 x i1> } @llvm.smul.with.overflow.v2i128(<2 x i128> %a, <2 x i128> %gathered)
  %flags = extractvalue { <2 x i128>, <2 x i1> } %checked, 1
  %bits = bitcast <2 x i1> %flags to i2
  %placed = insertelement <2 x i128> %a, i128 -170141183460469231731687303715884105728, i2 %bits
  %chosen = select <2 x i1> %flags, <2 x i128> %placed, <2 x i128> <i128 1, i128 ptrtoint (ptr @global to i128)>
  %swapped = call <2 x i128> @llvm.bswap.v2i128(<2 x i128> %chosen)
  %nothing = select i1 true, {} zeroinitializer, {} poison
  ret <2 x i128> %swapped
}

define x86_fp80 @floats(x86_fp80 %long, half %short, i128 %whole, ptr %p, ...) {
  call void @llvm.va_start.p0(ptr %p)
  %argument = va_arg ptr %p, double
  %converted = sitofp i128 %whole to x86_fp80
  %widened = fpext half %short to x86_fp80
  %less = fcmp olt x86_fp80 %converted, 0xK3FFF8000000000000000
  %chosen = select i1 %less, x86_fp80 %widened, x86_fp80 %long
  %parts = call { double, i32 } @llvm.frexp.f64.i32(double %argument)
  store { double, i32 } %parts, ptr %p, align 1
  %old = atomicrmw fadd ptr %p, double 1.0 seq_cst
  %exchanged = cmpxchg ptr %p, i128 %whole, i128 0 seq_cst seq_cst
  fence seq_cst
  %floor = call x86_fp80 @llvm.floor.f80(x86_fp80 %chosen)
  ret x86_fp80 %floor
}

define i64 @control(ptr %target, i128 %subject, i64 %count) personality ptr @personality {
entry:
  %giant = alloca [4611686018427387904 x i8], i64 -1
  %sized = alloca i8, i64 %count
  %local = call ptr @llvm.threadlocal.address.p0(ptr @global)
  %both = invoke { i64, double } @pair({} poison, [0 x i8] poison, ptr byval([100 x i64]) %giant)
      to label %loop unwind label %caught
loop:
  %carried = phi { i64, double } [%both, %entry], [zeroinitializer, %jump], [poison, %dead]
  %empty = phi {} [poison, %entry], [poison, %jump], [poison, %dead]
  %first = extractvalue { i64, double } %carried, 0
  switch i128 %subject, label %jump [ i128 1, label %done  i128 18446744073709551617, label %done ]
jump:
  store ptr blockaddress(@control, %assembly), ptr %local
  indirectbr ptr %target, [label %loop, label %assembly]
assembly:
  %output = callbr i64 asm "nop", "=r,!i"() to label %extreme [label %done]
extreme:
  switch i64 %output, label %done [ i64 -9223372036854775808, label %bare  i64 9223372036854775807, label %done ]
bare:
  switch i64 %output, label %done []
dead:
  %itself = add i64 %itself, 1
  br label %loop
caught:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
done:
  ret i64 %first
}

define void @funclets() personality ptr @personality {
  invoke void @llvm.donothing() to label %done unwind label %dispatch
dispatch:
  %switch = catchswitch within none [label %handler] unwind to caller
handler:
  %pad = catchpad within %switch []
  catchret from %pad to label %done
done:
  ret void
}
