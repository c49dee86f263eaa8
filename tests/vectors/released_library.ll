; ModuleID = '<string>'
source_filename = "<string>"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(none)
define i64 @size(ptr readnone captures(none) %p0, ptr readnone captures(none) %p1, i64 %p2, i64 %p3, i64 returned %p4, i64 %p5, i64 %p6) local_unnamed_addr #0 {
rt.sweep.exit:
  ret i64 %p4
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: read)
define i64 @_mlir_ciface_size(ptr readonly captures(none) %p0) local_unnamed_addr #1 {
entry:
  %v0.unpack6.elt10 = getelementptr inbounds nuw i8, ptr %p0, i64 32
  %v0.unpack6.unpack11 = load i64, ptr %v0.unpack6.elt10, align 8
  ret i64 %v0.unpack6.unpack11
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: read)
define i64 @second(ptr readnone captures(none) %p0, ptr readnone captures(none) %p1, i64 %p2, ptr readnone captures(none) %p3, ptr readonly captures(none) %p4, i64 %p5) local_unnamed_addr #1 {
rt.sweep.exit:
  %v7.i = load i64, ptr %p4, align 8
  ret i64 %v7.i
}

; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(read, inaccessiblemem: none, target_mem0: none, target_mem1: none)
define i64 @_mlir_ciface_second(ptr readonly captures(none) %p0, ptr readonly captures(none) %p1) local_unnamed_addr #2 {
entry:
  %v1.elt6 = getelementptr inbounds nuw i8, ptr %p1, i64 8
  %v1.unpack7 = load ptr, ptr %v1.elt6, align 8
  %v7.i.i = load i64, ptr %v1.unpack7, align 8
  ret i64 %v7.i.i
}

attributes #0 = { mustprogress nofree norecurse nosync nounwind willreturn memory(none) "target-cpu"="x86-64" "target-features"="" }
attributes #1 = { mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: read) "target-cpu"="x86-64" "target-features"="" }
attributes #2 = { mustprogress nofree norecurse nosync nounwind willreturn memory(read, inaccessiblemem: none, target_mem0: none, target_mem1: none) "target-cpu"="x86-64" "target-features"="" }
