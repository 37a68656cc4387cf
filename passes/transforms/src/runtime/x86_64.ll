; Chooses among the instruction sets of x86-64, by the number of doubles in a vector.

@known_lanes = internal global i32 0
@variable = private constant [9 x i8] c"KERF_ISA\00"
@baseline = private constant [9 x i8] c"baseline\00"
@avx2 = private constant [5 x i8] c"avx2\00"

declare ptr @getenv(ptr) nounwind
declare i32 @strcmp(ptr, ptr) nounwind

; Threads that race here all store the same answer.
define i32 @widest_vectors() nounwind {
  %known = load atomic i32, ptr @known_lanes monotonic, align 4
  %unknown = icmp eq i32 %known, 0
  br i1 %unknown, label %first, label %later
later:
  ret i32 %known
first:
  %found = call i32 @choose()
  store atomic i32 %found, ptr @known_lanes monotonic, align 4
  ret i32 %found
}

define internal i32 @choose() nounwind noinline cold {
  %present = call i32 @present_lanes()
  %allowed = call i32 @allowed_lanes()
  %lanes = call i32 @llvm.umin.i32(i32 %present, i32 %allowed)
  ret i32 %lanes
}

define internal i32 @allowed_lanes() nounwind {
  %name = call ptr @getenv(ptr @variable)
  %unset = icmp eq ptr %name, null
  br i1 %unset, label %any, label %named
any:
  ret i32 8
named:
  %from_baseline = call i32 @strcmp(ptr %name, ptr @baseline)
  %from_avx2 = call i32 @strcmp(ptr %name, ptr @avx2)
  %is_baseline = icmp eq i32 %from_baseline, 0
  %is_avx2 = icmp eq i32 %from_avx2, 0
  %wide = select i1 %is_avx2, i32 4, i32 8
  %lanes = select i1 %is_baseline, i32 2, i32 %wide
  ret i32 %lanes
}

; A set counts only if the operating system saves its registers too.
define internal i32 @present_lanes() nounwind {
  %leaf0 = call { i32, i32, i32, i32 } @cpuid(i32 0)
  %last_leaf = extractvalue { i32, i32, i32, i32 } %leaf0, 0
  %has_leaf7 = icmp uge i32 %last_leaf, 7
  %leaf1 = call { i32, i32, i32, i32 } @cpuid(i32 1)
  %basic = extractvalue { i32, i32, i32, i32 } %leaf1, 2
  %has_avx = call i1 @has(i32 %basic, i32 u0x18001000) ; FMA, OSXSAVE, AVX
  %may_ask = and i1 %has_leaf7, %has_avx
  br i1 %may_ask, label %ask, label %plain
plain:
  ret i32 2
ask:
  %saved = call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)
  %leaf7 = call { i32, i32, i32, i32 } @cpuid(i32 7)
  %extended = extractvalue { i32, i32, i32, i32 } %leaf7, 1
  %saves_ymm = call i1 @has(i32 %saved, i32 u0x06)
  %saves_zmm = call i1 @has(i32 %saved, i32 u0xE6)
  %has_avx2 = call i1 @has(i32 %extended, i32 u0x20)
  %has_avx512 = call i1 @has(i32 %extended, i32 u0x80030020) ; AVX2, and F, DQ and VL
  %avx2 = and i1 %saves_ymm, %has_avx2
  %avx512 = and i1 %saves_zmm, %has_avx512
  %narrow = select i1 %avx2, i32 4, i32 2
  %lanes = select i1 %avx512, i32 8, i32 %narrow
  ret i32 %lanes
}

define internal { i32, i32, i32, i32 } @cpuid(i32 %leaf) nounwind {
  %registers = call { i32, i32, i32, i32 } asm sideeffect "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 0)
  ret { i32, i32, i32, i32 } %registers
}

define internal i1 @has(i32 %bits, i32 %wanted) nounwind {
  %present = and i32 %bits, %wanted
  %all = icmp eq i32 %present, %wanted
  ret i1 %all
}
