; The long loops, on rows of eight terms. Each function that Rust declares does what the Rust beside it does.

define internal <8 x double> @row(ptr %left, ptr %right, i32 %products, i64 %at) alwaysinline nounwind {
  %left.at = getelementptr double, ptr %left, i64 %at
  %first = load <8 x double>, ptr %left.at, align 8
  %plain = icmp eq i32 %products, 0
  br i1 %plain, label %done, label %multiply
multiply:
  %right.at = getelementptr double, ptr %right, i64 %at
  %second = load <8 x double>, ptr %right.at, align 8
  %product = fmul <8 x double> %first, %second
  ret <8 x double> %product
done:
  ret <8 x double> %first
}

; Some processors multiply and add on other units than those that only add. A fused %b * -1 + %a is exactly
; %a - %b, and keeps those units busy too, as long as LLVM cannot see that %one is 1.
define void @quad_rows_in_vectors(ptr %left, ptr %right, i32 %products, i64 %count, double %one, ptr %values, ptr %errors) alwaysinline nounwind {
entry:
  %minus.one = fneg double %one
  %first.minus = insertelement <8 x double> poison, double %minus.one, i64 0
  %minus = shufflevector <8 x double> %first.minus, <8 x double> poison, <8 x i32> zeroinitializer
  %first.value = load <8 x double>, ptr %values, align 8
  %first.error = load <8 x double>, ptr %errors, align 8
  br label %test
test:
  %at = phi i64 [ 0, %entry ], [ %next, %add ]
  %value = phi <8 x double> [ %first.value, %entry ], [ %sum, %add ]
  %error = phi <8 x double> [ %first.error, %entry ], [ %more.error, %add ]
  %more = icmp ult i64 %at, %count
  br i1 %more, label %add, label %done
add:
  %terms = call <8 x double> @row(ptr %left, ptr %right, i32 %products, i64 %at)
  %sum = fadd <8 x double> %value, %terms
  %taken = call <8 x double> @llvm.fma.v8f64(<8 x double> %value, <8 x double> %minus, <8 x double> %sum)
  %kept = fsub <8 x double> %sum, %taken
  %of.value = call <8 x double> @llvm.fma.v8f64(<8 x double> %kept, <8 x double> %minus, <8 x double> %value)
  %of.terms = call <8 x double> @llvm.fma.v8f64(<8 x double> %taken, <8 x double> %minus, <8 x double> %terms)
  %lost = fadd <8 x double> %of.value, %of.terms
  %more.error = fadd <8 x double> %error, %lost
  %next = add i64 %at, 8
  br label %test
done:
  store <8 x double> %value, ptr %values, align 8
  store <8 x double> %error, ptr %errors, align 8
  ret void
}

; Adds the bits of the biased %rest to the total of %level, and returns what is left. Nothing happens past the last level.
define internal <8 x double> @extract(<8 x double> %rest, ptr %biases, ptr %sums, i64 %level, i64 %levels) alwaysinline nounwind {
  %wanted = icmp ult i64 %level, %levels
  br i1 %wanted, label %add, label %skip
add:
  %bias.at = getelementptr double, ptr %biases, i64 %level
  %one.bias = load double, ptr %bias.at
  %first.bias = insertelement <8 x double> poison, double %one.bias, i64 0
  %bias = shufflevector <8 x double> %first.bias, <8 x double> poison, <8 x i32> zeroinitializer
  %biased = fadd <8 x double> %bias, %rest
  %bits = bitcast <8 x double> %biased to <8 x i64>
  %sum.at = getelementptr <8 x i64>, ptr %sums, i64 %level
  %sum = load <8 x i64>, ptr %sum.at
  %more = add <8 x i64> %sum, %bits
  store <8 x i64> %more, ptr %sum.at
  %taken = fsub <8 x double> %biased, %bias
  %left = fsub <8 x double> %rest, %taken
  ret <8 x double> %left
skip:
  ret <8 x double> %rest
}

define internal void @total(ptr %sums, ptr %totals, i64 %level) alwaysinline nounwind {
  %sum.at = getelementptr <8 x i64>, ptr %sums, i64 %level
  %sum = load <8 x i64>, ptr %sum.at
  %total = call i64 @llvm.vector.reduce.add.v8i64(<8 x i64> %sum)
  %total.at = getelementptr i64, ptr %totals, i64 %level
  store i64 %total, ptr %total.at
  ret void
}

define void @extract_rows_in_vectors(ptr %left, ptr %right, i32 %products, i64 %count, ptr %biases, i64 %levels, ptr %totals, ptr %range) alwaysinline nounwind {
entry:
  %sums = alloca [4 x <8 x i64>]
  store [4 x <8 x i64>] zeroinitializer, ptr %sums
  br label %test
test:
  %at = phi i64 [ 0, %entry ], [ %next, %add ]
  %highs = phi <16 x i32> [ splat (i32 -1), %entry ], [ %higher, %add ]
  %lows = phi <16 x i32> [ splat (i32 -1), %entry ], [ %lower, %add ]
  %more = icmp ult i64 %at, %count
  br i1 %more, label %add, label %done
add:
  %terms = call <8 x double> @row(ptr %left, ptr %right, i32 %products, i64 %at)
  ; The range is in the odd lanes.
  %bits = bitcast <8 x double> %terms to <8 x i64>
  %magnitudes = and <8 x i64> %bits, splat (i64 9223372036854775807)
  %below = add <8 x i64> %magnitudes, splat (i64 -1)
  %halves = bitcast <8 x i64> %below to <16 x i32>
  %higher = call <16 x i32> @llvm.smax.v16i32(<16 x i32> %highs, <16 x i32> %halves)
  %lower = call <16 x i32> @llvm.umin.v16i32(<16 x i32> %lows, <16 x i32> %halves)
  %second = call <8 x double> @extract(<8 x double> %terms, ptr %biases, ptr %sums, i64 0, i64 %levels)
  %third = call <8 x double> @extract(<8 x double> %second, ptr %biases, ptr %sums, i64 1, i64 %levels)
  %fourth = call <8 x double> @extract(<8 x double> %third, ptr %biases, ptr %sums, i64 2, i64 %levels)
  %nothing = call <8 x double> @extract(<8 x double> %fourth, ptr %biases, ptr %sums, i64 3, i64 %levels)
  %next = add i64 %at, 8
  br label %test
done:
  call void @total(ptr %sums, ptr %totals, i64 0)
  call void @total(ptr %sums, ptr %totals, i64 1)
  call void @total(ptr %sums, ptr %totals, i64 2)
  call void @total(ptr %sums, ptr %totals, i64 3)
  %odd.highs = shufflevector <16 x i32> %highs, <16 x i32> poison, <8 x i32> <i32 1, i32 3, i32 5, i32 7, i32 9, i32 11, i32 13, i32 15>
  %odd.lows = shufflevector <16 x i32> %lows, <16 x i32> poison, <8 x i32> <i32 1, i32 3, i32 5, i32 7, i32 9, i32 11, i32 13, i32 15>
  %high = call i32 @llvm.vector.reduce.smax.v8i32(<8 x i32> %odd.highs)
  %low = call i32 @llvm.vector.reduce.umin.v8i32(<8 x i32> %odd.lows)
  %range.low = getelementptr i32, ptr %range, i64 1
  store i32 %high, ptr %range
  store i32 %low, ptr %range.low
  ret void
}
