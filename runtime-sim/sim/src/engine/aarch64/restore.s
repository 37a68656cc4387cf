// The body of `rewind::restore`, which undoes begin.s. The stack pointer moves first, so that a signal's frame
// cannot land on what has been copied.
mov sp, x0
2:
ldr x9, [x1], #8
str x9, [x0], #8
subs x2, x2, #8
b.hi 2b
ldp x19, x20, [sp, #16]
ldp x21, x22, [sp, #32]
ldp x23, x24, [sp, #48]
ldp x25, x26, [sp, #64]
ldp x27, x28, [sp, #80]
ldp d8, d9, [sp, #96]
ldp d10, d11, [sp, #112]
ldp d12, d13, [sp, #128]
ldp d14, d15, [sp, #144]
ldp x9, x10, [sp, #160]
msr fpcr, x9
msr fpsr, x10
ldp x29, x30, [sp], #176
ret
