; Short sums and subtrees, in vectors of four. Each function that Rust declares does what the Rust beside it does.

; Four terms from position %at on.
define internal <4 x double> @terms(ptr %left, ptr %right, i32 %products, i64 %at) alwaysinline nounwind {
  %left.at = getelementptr double, ptr %left, i64 %at
  %first = load <4 x double>, ptr %left.at, align 8
  %plain = icmp eq i32 %products, 0
  br i1 %plain, label %done, label %multiply
multiply:
  %right.at = getelementptr double, ptr %right, i64 %at
  %second = load <4 x double>, ptr %right.at, align 8
  %product = fmul <4 x double> %first, %second
  ret <4 x double> %product
done:
  ret <4 x double> %first
}

; What was lost when %first + %second was rounded to %sum.
define internal <4 x double> @lost(<4 x double> %first, <4 x double> %second, <4 x double> %sum) alwaysinline nounwind {
  %taken = fsub <4 x double> %sum, %first
  %kept = fsub <4 x double> %sum, %taken
  %of.first = fsub <4 x double> %first, %kept
  %of.second = fsub <4 x double> %second, %taken
  %lost = fadd <4 x double> %of.first, %of.second
  ret <4 x double> %lost
}

; Adds four terms to four pairs.
define internal void @add_to_pairs(ptr %values, ptr %errors, <4 x double> %terms) alwaysinline nounwind {
  %value = load <4 x double>, ptr %values, align 8
  %error = load <4 x double>, ptr %errors, align 8
  %sum = fadd <4 x double> %value, %terms
  %lost = call <4 x double> @lost(<4 x double> %value, <4 x double> %terms, <4 x double> %sum)
  %more = fadd <4 x double> %error, %lost
  store <4 x double> %sum, ptr %values, align 8
  store <4 x double> %more, ptr %errors, align 8
  ret void
}

; Range::include, in the odd lanes.
define internal void @include(ptr %highs, ptr %lows, <4 x double> %terms) alwaysinline nounwind {
  %bits = bitcast <4 x double> %terms to <4 x i64>
  %magnitudes = and <4 x i64> %bits, splat (i64 9223372036854775807)
  %below = add <4 x i64> %magnitudes, splat (i64 -1)
  %halves = bitcast <4 x i64> %below to <8 x i32>
  %high = load <8 x i32>, ptr %highs
  %low = load <8 x i32>, ptr %lows
  %higher = call <8 x i32> @llvm.smax.v8i32(<8 x i32> %high, <8 x i32> %halves)
  %lower = call <8 x i32> @llvm.umin.v8i32(<8 x i32> %low, <8 x i32> %halves)
  store <8 x i32> %higher, ptr %highs
  store <8 x i32> %lower, ptr %lows
  ret void
}

; Adds the pairs of the lanes that %other holds to those of the first lanes.
define internal void @fold_pairs(ptr %values, ptr %errors, <4 x double> %other, <4 x double> %other.errors) alwaysinline nounwind {
  %error = load <4 x double>, ptr %errors
  %both = fadd <4 x double> %error, %other.errors
  store <4 x double> %both, ptr %errors
  call void @add_to_pairs(ptr %values, ptr %errors, <4 x double> %other)
  ret void
}

@keep_last = internal constant [8 x i64] [i64 0, i64 0, i64 0, i64 0, i64 -1, i64 -1, i64 -1, i64 -1], align 64

define void @short_pair_in_vectors(ptr %left, ptr %right, i32 %products, i64 %count, double %start, ptr %pair, ptr %range) alwaysinline nounwind {
entry:
  %values = alloca <4 x double>
  %errors = alloca <4 x double>
  %highs = alloca <8 x i32>
  %lows = alloca <8 x i32>
  store <8 x i32> splat (i32 -2147483648), ptr %highs
  store <8 x i32> splat (i32 -1), ptr %lows
  ; The last four terms come first, without those that the whole rows hold.
  %last.at = sub i64 %count, 4
  %last = call <4 x double> @terms(ptr %left, ptr %right, i32 %products, i64 %last.at)
  %before = sub i64 %count, 1
  %whole = and i64 %before, -4
  %rest = sub i64 %count, %whole
  %mask.at = getelementptr i64, ptr @keep_last, i64 %rest
  %mask = load <4 x i64>, ptr %mask.at, align 8
  %last.bits = bitcast <4 x double> %last to <4 x i64>
  %kept.bits = and <4 x i64> %last.bits, %mask
  %kept = bitcast <4 x i64> %kept.bits to <4 x double>
  store <4 x double> %kept, ptr %values
  store <4 x double> zeroinitializer, ptr %errors
  call void @include(ptr %highs, ptr %lows, <4 x double> %last)
  %start.bits = bitcast double %start to i64
  %start.magnitude = shl i64 %start.bits, 1
  %from.zero = icmp eq i64 %start.magnitude, 0
  br i1 %from.zero, label %test, label %begin
begin:
  %first = insertelement <4 x double> zeroinitializer, double %start, i64 0
  call void @include(ptr %highs, ptr %lows, <4 x double> %first)
  call void @add_to_pairs(ptr %values, ptr %errors, <4 x double> %first)
  br label %test
test:
  %at = phi i64 [ 0, %entry ], [ 0, %begin ], [ %next, %row ]
  %more = icmp ult i64 %at, %whole
  br i1 %more, label %row, label %fold
row:
  %terms = call <4 x double> @terms(ptr %left, ptr %right, i32 %products, i64 %at)
  call void @include(ptr %highs, ptr %lows, <4 x double> %terms)
  call void @add_to_pairs(ptr %values, ptr %errors, <4 x double> %terms)
  %next = add i64 %at, 4
  br label %test, !llvm.loop !0
fold:
  %values.4 = load <4 x double>, ptr %values
  %errors.4 = load <4 x double>, ptr %errors
  %values.upper = shufflevector <4 x double> %values.4, <4 x double> poison, <4 x i32> <i32 2, i32 3, i32 poison, i32 poison>
  %errors.upper = shufflevector <4 x double> %errors.4, <4 x double> poison, <4 x i32> <i32 2, i32 3, i32 poison, i32 poison>
  call void @fold_pairs(ptr %values, ptr %errors, <4 x double> %values.upper, <4 x double> %errors.upper)
  %values.2 = load <4 x double>, ptr %values
  %errors.2 = load <4 x double>, ptr %errors
  %values.odd = shufflevector <4 x double> %values.2, <4 x double> poison, <4 x i32> <i32 1, i32 poison, i32 poison, i32 poison>
  %errors.odd = shufflevector <4 x double> %errors.2, <4 x double> poison, <4 x i32> <i32 1, i32 poison, i32 poison, i32 poison>
  call void @fold_pairs(ptr %values, ptr %errors, <4 x double> %values.odd, <4 x double> %errors.odd)
  %value = load double, ptr %values
  %error = load double, ptr %errors
  %pair.error = getelementptr double, ptr %pair, i64 1
  store double %value, ptr %pair
  store double %error, ptr %pair.error

  ; Flipping its other bits turns the least unsigned number into the greatest signed one, so that one
  ; reduction finds both extremes.
  %high.8 = load <8 x i32>, ptr %highs
  %low.8 = load <8 x i32>, ptr %lows
  %flipped = xor <8 x i32> %low.8, splat (i32 2147483647)
  %both.8 = shufflevector <8 x i32> %high.8, <8 x i32> %flipped, <8 x i32> <i32 1, i32 3, i32 9, i32 11, i32 5, i32 7, i32 13, i32 15>
  %lower.4 = shufflevector <8 x i32> %both.8, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %upper.4 = shufflevector <8 x i32> %both.8, <8 x i32> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %both.4 = call <4 x i32> @llvm.smax.v4i32(<4 x i32> %lower.4, <4 x i32> %upper.4)
  %swapped = shufflevector <4 x i32> %both.4, <4 x i32> poison, <4 x i32> <i32 1, i32 0, i32 3, i32 2>
  %both = call <4 x i32> @llvm.smax.v4i32(<4 x i32> %both.4, <4 x i32> %swapped)
  %high = extractelement <4 x i32> %both, i64 0
  %low.flipped = extractelement <4 x i32> %both, i64 2
  %low = xor i32 %low.flipped, 2147483647
  %range.low = getelementptr i32, ptr %range, i64 1
  store i32 %high, ptr %range
  store i32 %low, ptr %range.low
  ret void
}

; The sums of the neighbours in %first and in %second, interleaved. Addition commutes, so half the lanes can stay
; in place. It is fused with a factor of one that LLVM cannot see, or it would become the slow horizontal addition.
define internal <4 x double> @neighbours(<4 x double> %first, <4 x double> %second, <4 x double> %ones) alwaysinline nounwind {
  %staying = shufflevector <4 x double> %first, <4 x double> %second, <4 x i32> <i32 0, i32 5, i32 2, i32 7>
  %crossing = shufflevector <4 x double> %first, <4 x double> %second, <4 x i32> <i32 1, i32 4, i32 3, i32 6>
  %sums = call <4 x double> @llvm.fma.v4f64(<4 x double> %staying, <4 x double> %ones, <4 x double> %crossing)
  ret <4 x double> %sums
}

; The tree of each vector.
define internal <4 x double> @trees(<4 x double> %a, <4 x double> %b, <4 x double> %c, <4 x double> %d, <4 x double> %ones) alwaysinline nounwind {
  %ab = call <4 x double> @neighbours(<4 x double> %a, <4 x double> %b, <4 x double> %ones)
  %cd = call <4 x double> @neighbours(<4 x double> %c, <4 x double> %d, <4 x double> %ones)
  %staying = shufflevector <4 x double> %ab, <4 x double> %cd, <4 x i32> <i32 0, i32 1, i32 6, i32 7>
  %crossing = shufflevector <4 x double> %ab, <4 x double> %cd, <4 x i32> <i32 2, i32 3, i32 4, i32 5>
  %sums = fadd <4 x double> %staying, %crossing
  ret <4 x double> %sums
}

; Four numbers whose tree is that of the sixteen terms from %at on.
define internal <4 x double> @sixteen(ptr %left, ptr %right, i32 %products, i32 %crosswise, i64 %at, <4 x double> %ones) alwaysinline nounwind {
  %b.at = add i64 %at, 4
  %c.at = add i64 %at, 8
  %d.at = add i64 %at, 12
  %a = call <4 x double> @terms(ptr %left, ptr %right, i32 %products, i64 %at)
  %b = call <4 x double> @terms(ptr %left, ptr %right, i32 %products, i64 %b.at)
  %c = call <4 x double> @terms(ptr %left, ptr %right, i32 %products, i64 %c.at)
  %d = call <4 x double> @terms(ptr %left, ptr %right, i32 %products, i64 %d.at)
  ; A step holds too many instructions for the processor to run far enough ahead by itself.
  %next.at = add i64 %at, 128
  %next = getelementptr double, ptr %left, i64 %next.at
  %next.line = getelementptr double, ptr %next, i64 8
  call void @llvm.prefetch.p0(ptr %next, i32 0, i32 3, i32 1)
  call void @llvm.prefetch.p0(ptr %next.line, i32 0, i32 3, i32 1)
  %in.order = icmp eq i32 %crosswise, 0
  br i1 %in.order, label %rows, label %columns
rows:
  %row.sums = call <4 x double> @trees(<4 x double> %a, <4 x double> %b, <4 x double> %c, <4 x double> %d, <4 x double> %ones)
  ret <4 x double> %row.sums
columns:
  %ab = fadd <4 x double> %a, %b
  %cd = fadd <4 x double> %c, %d
  %column.sums = fadd <4 x double> %ab, %cd
  ret <4 x double> %column.sums
}

define void @four_sixteens_in_vectors(ptr %left, ptr %right, i32 %products, i32 %crosswise, double %one, ptr %sums) alwaysinline nounwind {
  %first.one = insertelement <4 x double> poison, double %one, i64 0
  %ones = shufflevector <4 x double> %first.one, <4 x double> poison, <4 x i32> zeroinitializer
  %a = call <4 x double> @sixteen(ptr %left, ptr %right, i32 %products, i32 %crosswise, i64 0, <4 x double> %ones)
  %b = call <4 x double> @sixteen(ptr %left, ptr %right, i32 %products, i32 %crosswise, i64 16, <4 x double> %ones)
  %c = call <4 x double> @sixteen(ptr %left, ptr %right, i32 %products, i32 %crosswise, i64 32, <4 x double> %ones)
  %d = call <4 x double> @sixteen(ptr %left, ptr %right, i32 %products, i32 %crosswise, i64 48, <4 x double> %ones)
  %all = call <4 x double> @trees(<4 x double> %a, <4 x double> %b, <4 x double> %c, <4 x double> %d, <4 x double> %ones)
  store <4 x double> %all, ptr %sums, align 8
  ret void
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}
