// The body of `rewind::begin`. It is a file of its own so that a test can run it on any host.
.cfi_startproc
stp x29, x30, [sp, #-176]!
.cfi_def_cfa_offset 176
.cfi_offset x29, -176
.cfi_offset x30, -168
stp x19, x20, [sp, #16]
stp x21, x22, [sp, #32]
stp x23, x24, [sp, #48]
stp x25, x26, [sp, #64]
stp x27, x28, [sp, #80]
stp d8, d9, [sp, #96]
stp d10, d11, [sp, #112]
stp d12, d13, [sp, #128]
stp d14, d15, [sp, #144]
mrs x9, fpcr
mrs x10, fpsr
stp x9, x10, [sp, #160]
mov x3, sp
bl {began}
ldp x29, x30, [sp], #176
ret
.cfi_endproc
