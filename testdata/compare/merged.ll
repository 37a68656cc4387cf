; A stand-in for a miscompilation: `merged` returns 0, but 1 once `constmerge` has run.

@first = private unnamed_addr constant [3 x i32] [i32 1, i32 2, i32 3]
@second = private unnamed_addr constant [3 x i32] [i32 1, i32 2, i32 3]

define i32 @merged() {
  %slot = alloca ptr
  store volatile ptr @first, ptr %slot
  %address = load volatile ptr, ptr %slot
  %same = icmp eq ptr %address, @second
  %result = zext i1 %same to i32
  ret i32 %result
}
