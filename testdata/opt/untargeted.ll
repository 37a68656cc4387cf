; No target, no layout, unstated alignments, and a debug intrinsic in the old form.
%pair = type { i8, i128 }

define i64 @main(i64 %x) !dbg !2 {
  %slot = alloca %pair
  store i64 %x, ptr %slot
  %y = load i64, ptr %slot
  call void @llvm.dbg.value(metadata i64 %y, metadata !4, metadata !DIExpression()), !dbg !5
  ret i64 %y
}

declare void @llvm.dbg.value(metadata, metadata, metadata)

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!3}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "a.c", directory: "")
!2 = distinct !DISubprogram(name: "main", file: !1, line: 1, unit: !0, spFlags: DISPFlagDefinition)
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = !DILocalVariable(name: "y", scope: !2)
!5 = !DILocation(line: 2, scope: !2)
