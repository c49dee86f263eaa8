; ModuleID = '<string>'
source_filename = "rt-types"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

@net_total = local_unnamed_addr global [1 x double] zeroinitializer, align 8
@rt.text.0 = internal constant [60 x i8] c"record1.mlir:4:3: cannot allocate %lld bytes: out of memory\00"
@rt.text.4 = internal constant [57 x i8] c"record1.mlir:3:1: the pointer for result 2 of @f is null\00"
@rt.text.5 = internal constant [57 x i8] c"record1.mlir:3:1: the pointer for result 1 of @f is null\00"
@rt.text.6 = internal constant [57 x i8] c"record1.mlir:3:1: the pointer for result 0 of @f is null\00"
@rt.text.7 = internal constant [123 x i8] c"record1.mlir:3:1: argument 'x' of @f is a memref<?xf64>, which needs an address aligned to 8 bytes, not one %lld past that\00"
@rt.text.8 = internal constant [101 x i8] c"record1.mlir:3:1: argument 'x' of @f is a memref<?xf64>, which needs elements, but `aligned` is null\00"
@rt.text.9 = internal constant [92 x i8] c"record1.mlir:3:1: argument 'x' of @f is a memref<?xf64>, which needs the offset 0, not %lld\00"
@rt.text.10 = internal constant [136 x i8] c"record1.mlir:3:1: argument 'x' of @f is a memref<?xf64>, which needs a stride of 1 on axis 0, not %lld\0Anote: pass a copy in that layout\00"
@rt.text.11 = internal constant [96 x i8] c"record1.mlir:3:1: argument 'x' of @f is a memref<?xf64>, which needs a size on axis 0, not %lld\00"
@rt.text.12 = internal constant [84 x i8] c"record1.mlir:3:1: argument 'x' of @f is null\0Anote: pass the address of a descriptor\00"
@rt.text.13 = internal constant [59 x i8] c"record1.mlir:8:1: the pointer for result 0 of @add is null\00"
@rt.text.14 = internal constant [125 x i8] c"record1.mlir:8:1: argument 'x' of @add is a memref<?xf64>, which needs an address aligned to 8 bytes, not one %lld past that\00"
@rt.text.15 = internal constant [103 x i8] c"record1.mlir:8:1: argument 'x' of @add is a memref<?xf64>, which needs elements, but `aligned` is null\00"
@rt.text.16 = internal constant [94 x i8] c"record1.mlir:8:1: argument 'x' of @add is a memref<?xf64>, which needs the offset 0, not %lld\00"
@rt.text.17 = internal constant [138 x i8] c"record1.mlir:8:1: argument 'x' of @add is a memref<?xf64>, which needs a stride of 1 on axis 0, not %lld\0Anote: pass a copy in that layout\00"
@rt.text.18 = internal constant [98 x i8] c"record1.mlir:8:1: argument 'x' of @add is a memref<?xf64>, which needs a size on axis 0, not %lld\00"
@rt.text.19 = internal constant [86 x i8] c"record1.mlir:8:1: argument 'x' of @add is null\0Anote: pass the address of a descriptor\00"
@rt.text.20 = internal constant [71 x i8] c"record1.mlir:12:3: index %lld is out of bounds on axis 0, of size %lld\00"
@rt.interface = internal constant [472 x i8] c"\00rt-types record\00{\22version\22:1,\22convention\22:\22status\22,\22target\22:\22x86_64-linux-gnu\22,\22index_bits\22:32,\22results_to_outs\22:false,\22prefix\22:\22net_\22,\22checked\22:true,\22declarations\22:[\22func.func @\\\22f\\\22(%x: tensor<?xf64>, %pair: tuple<i8, index>) -> (tensor<?xf64>, tuple<i8, index>)\22,\22func.func @\\\22add\\\22(%x: memref<?xf64>, %i: index) -> (f64)\22],\22map\22:[],\22summaries\22:{\22f\22:[[],[[\22fresh\22,[]],[\22fresh\22,[]],[\22fresh\22,[]]]],\22add\22:[[],[[\22fresh\22,[]]]]},\22globals\22:[[\22total\22,\22memref<1xf64>\22,false]]}\00"
@net_rt_checked = weak local_unnamed_addr constant i8 1
@rt.constant.6407d9bae21de4b5.1 = private unnamed_addr constant [5 x i8] c": %s\00", align 1
@llvm.used = appending global [1 x ptr] [ptr @rt.interface], section "llvm.metadata"

; Function Attrs: mustprogress nocallback nofree nosync nounwind willreturn memory(inaccessiblemem: readwrite)
declare void @llvm.experimental.noalias.scope.decl(metadata) #0

; Function Attrs: nounwind
define range(i32 0, 2) i32 @net_f(ptr readonly captures(address_is_null) %p0, i8 %p1, i32 %p2, ptr writeonly captures(address_is_null) %p3, ptr writeonly captures(address_is_null) %p4, ptr writeonly captures(address_is_null) %p5, ptr writeonly captures(address_is_null) %p6) local_unnamed_addr #1 {
entry:
  %v21 = alloca [104 x i8], align 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(104) %v21, i8 0, i64 104, i1 false)
  %v21.not.i = icmp eq ptr %p0, null
  br i1 %v21.not.i, label %block0.i, label %block1.i

block0.i:                                         ; preds = %entry
  store ptr @rt.text.12, ptr %v21, align 8
  %v0.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i.i, i8 0, i64 32, i1 false)
  br label %kernel.f.guard.exit

block1.i:                                         ; preds = %entry
  %v22.i = load { ptr, ptr, i32, [1 x i32], [1 x i32] }, ptr %p0, align 8
  %v22.fr.i = freeze { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.i
  %v24.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.fr.i, 1
  %v25.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.fr.i, 2
  %v26.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.fr.i, 3, 0
  %v27.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.fr.i, 4, 0
  %v28.i = icmp sgt i32 %v26.i, -1
  br i1 %v28.i, label %block3.i, label %block2.i

block2.i:                                         ; preds = %block1.i
  %v29.i = sext i32 %v26.i to i64
  store ptr @rt.text.11, ptr %v21, align 8
  %v0.i1.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v29.i, ptr %v0.i1.i, align 8
  %v2.i2.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i2.i, i8 0, i64 24, i1 false)
  br label %kernel.f.guard.exit

block3.i:                                         ; preds = %block1.i
  %v30.i = icmp eq i32 %v26.i, 0
  %v31.i = icmp eq i32 %v27.i, 1
  %0 = icmp samesign ult i32 %v26.i, 2
  %or.cond.i = or i1 %v31.i, %0
  br i1 %or.cond.i, label %block5.i, label %block4.i

block4.i:                                         ; preds = %block3.i
  %v36.i = sext i32 %v27.i to i64
  store ptr @rt.text.10, ptr %v21, align 8
  %v0.i4.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v36.i, ptr %v0.i4.i, align 8
  %v2.i5.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i5.i, i8 0, i64 24, i1 false)
  br label %kernel.f.guard.exit

block5.i:                                         ; preds = %block3.i
  %v37.i = icmp eq i32 %v25.i, 0
  %v38.i = or i1 %v37.i, %v30.i
  br i1 %v38.i, label %block7.i, label %block6.i

block6.i:                                         ; preds = %block5.i
  %v39.i = sext i32 %v25.i to i64
  store ptr @rt.text.9, ptr %v21, align 8
  %v0.i7.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v39.i, ptr %v0.i7.i, align 8
  %v2.i8.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i8.i, i8 0, i64 24, i1 false)
  br label %kernel.f.guard.exit

block7.i:                                         ; preds = %block5.i
  %v41.i = icmp ne ptr %v24.i, null
  %v42.i = or i1 %v30.i, %v41.i
  br i1 %v42.i, label %block9.i, label %block8.i

block8.i:                                         ; preds = %block7.i
  store ptr @rt.text.8, ptr %v21, align 8
  %v0.i10.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i10.i, i8 0, i64 32, i1 false)
  br label %kernel.f.guard.exit

block9.i:                                         ; preds = %block7.i
  %v40.i = ptrtoint ptr %v24.i to i64
  %v44.i = and i64 %v40.i, 7
  %v45.i = icmp eq i64 %v44.i, 0
  %v46.i = or i1 %v30.i, %v45.i
  br i1 %v46.i, label %block11.i, label %block10.i

block10.i:                                        ; preds = %block9.i
  store ptr @rt.text.7, ptr %v21, align 8
  %v0.i13.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v44.i, ptr %v0.i13.i, align 8
  %v2.i14.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i14.i, i8 0, i64 24, i1 false)
  br label %kernel.f.guard.exit

block11.i:                                        ; preds = %block9.i
  %v48.not.i = icmp eq ptr %p3, null
  br i1 %v48.not.i, label %block12.i, label %block13.i

block12.i:                                        ; preds = %block11.i
  store ptr @rt.text.6, ptr %v21, align 8
  %v0.i16.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i16.i, i8 0, i64 32, i1 false)
  br label %kernel.f.guard.exit

block13.i:                                        ; preds = %block11.i
  %v50.not.i = icmp eq ptr %p4, null
  br i1 %v50.not.i, label %block14.i, label %block15.i

block14.i:                                        ; preds = %block13.i
  store ptr @rt.text.5, ptr %v21, align 8
  %v0.i19.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i19.i, i8 0, i64 32, i1 false)
  br label %kernel.f.guard.exit

block15.i:                                        ; preds = %block13.i
  %v52.not.i = icmp eq ptr %p5, null
  br i1 %v52.not.i, label %block16.i, label %block17.i

block16.i:                                        ; preds = %block15.i
  store ptr @rt.text.4, ptr %v21, align 8
  %v0.i22.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i22.i, i8 0, i64 32, i1 false)
  br label %kernel.f.guard.exit

block17.i:                                        ; preds = %block15.i
  %v53.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.fr.i, 0
  %v0.i.i.i = ptrtoint ptr %v53.i to i64
  %v1.i.i.i = shl i64 %v0.i.i.i, 1
  %v2.i.i.i = or disjoint i64 %v1.i.i.i, 1
  %v3.i.i.i = inttoptr i64 %v2.i.i.i to ptr
  %v32.i.i.i = zext nneg i32 %v26.i to i64
  %v2.i.i.i.i = shl nuw nsw i64 %v32.i.i.i, 3
  %1 = add nuw nsw i64 %v2.i.i.i.i, 80
  %v36.i.i.i = call fastcc ptr @rt.alloc(ptr nonnull %v21, i64 %1)
  %v39.not.i.i.i = icmp eq ptr %v36.i.i.i, null
  br i1 %v39.not.i.i.i, label %block4.i.i.i, label %block5.i.i.i

block4.i.i.i:                                     ; preds = %block17.i
  store ptr @rt.text.0, ptr %v21, align 8
  %v0.i13.i.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %1, ptr %v0.i13.i.i.i, align 8
  %v2.i14.i.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i14.i.i.i, i8 0, i64 24, i1 false)
  br label %kernel.f.body.exit.i.i

block5.i.i.i:                                     ; preds = %block17.i
  store i64 2, ptr %v36.i.i.i, align 8
  %v0.i9.i.i.i = getelementptr i8, ptr %v36.i.i.i, i64 8
  store ptr %v36.i.i.i, ptr %v0.i9.i.i.i, align 8
  %v40.i.i.i = getelementptr inbounds nuw i8, ptr %v36.i.i.i, i64 16
  %v0.i.i.i.i = ptrtoint ptr %v40.i.i.i to i64
  %v1.i.i.i.i = sub i64 0, %v0.i.i.i.i
  %v3.i.i.i.i = and i64 %v1.i.i.i.i, 63
  %v4.i.i.i.i = getelementptr [1 x i8], ptr %v40.i.i.i, i64 %v3.i.i.i.i
  %v42.i.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, ptr %v36.i.i.i, 0
  %v43.i.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v42.i.i.i, ptr %v4.i.i.i.i, 1
  %v44.i.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v43.i.i.i, i32 0, 2
  %v45.i.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v44.i.i.i, i32 %v26.i, 3, 0
  %v46.i.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v45.i.i.i, i32 1, 4, 0
  br i1 %v30.i, label %block18.i.i.i, label %block15.i.i.i

block15.i.i.i:                                    ; preds = %block5.i.i.i
  tail call void @llvm.experimental.noalias.scope.decl(metadata !0)
  %min.iters.check = icmp ult i32 %v26.i, 4
  br i1 %min.iters.check, label %block19.i.i.i.preheader, label %vector.ph

vector.ph:                                        ; preds = %block15.i.i.i
  %n.vec = and i64 %v32.i.i.i, 2147483644
  br label %vector.body

vector.body:                                      ; preds = %vector.body, %vector.ph
  %index = phi i64 [ 0, %vector.ph ], [ %index.next, %vector.body ]
  %2 = getelementptr inbounds nuw double, ptr %v24.i, i64 %index
  %3 = getelementptr inbounds nuw i8, ptr %2, i64 16
  %wide.load = load <2 x double>, ptr %2, align 8, !noalias !0, !llvm.access.group !3
  %wide.load28 = load <2 x double>, ptr %3, align 8, !noalias !0, !llvm.access.group !3
  %4 = fadd <2 x double> %wide.load, %wide.load
  %5 = fadd <2 x double> %wide.load28, %wide.load28
  %6 = getelementptr inbounds nuw double, ptr %v4.i.i.i.i, i64 %index
  %7 = getelementptr inbounds nuw i8, ptr %6, i64 16
  store <2 x double> %4, ptr %6, align 8, !alias.scope !0, !llvm.access.group !3
  store <2 x double> %5, ptr %7, align 8, !alias.scope !0, !llvm.access.group !3
  %index.next = add nuw i64 %index, 4
  %8 = icmp eq i64 %index.next, %n.vec
  br i1 %8, label %middle.block, label %vector.body, !llvm.loop !4

middle.block:                                     ; preds = %vector.body
  %cmp.n = icmp eq i64 %n.vec, %v32.i.i.i
  br i1 %cmp.n, label %block18.i.i.i, label %block19.i.i.i.preheader

block19.i.i.i.preheader:                          ; preds = %block15.i.i.i, %middle.block
  %indvars.iv.i.i.i.ph = phi i64 [ 0, %block15.i.i.i ], [ %n.vec, %middle.block ]
  br label %block19.i.i.i

block18.i.i.i:                                    ; preds = %block19.i.i.i, %middle.block, %block5.i.i.i
  call fastcc void @rt.release_buffer(ptr nonnull %v21, ptr nonnull %v3.i.i.i)
  %v75.i.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } poison, { ptr, ptr, i32, [1 x i32], [1 x i32] } %v46.i.i.i, 0
  %v76.i.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %v75.i.i.i, i8 %p1, 1
  %v77.i.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %v76.i.i.i, i32 %p2, 2
  %v78.i.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %v77.i.i.i, i1 true, 3
  br label %kernel.f.body.exit.i.i

block19.i.i.i:                                    ; preds = %block19.i.i.i.preheader, %block19.i.i.i
  %indvars.iv.i.i.i = phi i64 [ %indvars.iv.next.i.i.i, %block19.i.i.i ], [ %indvars.iv.i.i.i.ph, %block19.i.i.i.preheader ]
  %v80.i.i.i = getelementptr inbounds nuw double, ptr %v24.i, i64 %indvars.iv.i.i.i
  %v81.i.i.i = load double, ptr %v80.i.i.i, align 8, !noalias !0, !llvm.access.group !3
  %v82.i.i.i = fadd double %v81.i.i.i, %v81.i.i.i
  %v84.i.i.i = getelementptr inbounds nuw double, ptr %v4.i.i.i.i, i64 %indvars.iv.i.i.i
  store double %v82.i.i.i, ptr %v84.i.i.i, align 8, !alias.scope !0, !llvm.access.group !3
  %indvars.iv.next.i.i.i = add nuw nsw i64 %indvars.iv.i.i.i, 1
  %exitcond.not.i.i.i = icmp eq i64 %indvars.iv.next.i.i.i, %v32.i.i.i
  br i1 %exitcond.not.i.i.i, label %block18.i.i.i, label %block19.i.i.i, !llvm.loop !8

kernel.f.body.exit.i.i:                           ; preds = %block18.i.i.i, %block4.i.i.i
  %common.ret.op.i.i.i = phi { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } [ %v78.i.i.i, %block18.i.i.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block4.i.i.i ]
  %v25.i.i = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i.i.i, 3
  br i1 %v25.i.i, label %block1.i.i, label %kernel.f.exit.i

block1.i.i:                                       ; preds = %kernel.f.body.exit.i.i
  %v24.i.i = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i.i.i, 2
  %v23.i.i = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i.i.i, 1
  %v22.i.i = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i.i.i, 0
  %v30.i.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.i.i, 0
  %v31.i.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.i.i, 1
  %v32.i.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v22.i.i, 3, 0
  %v0.i.i1.i.i = ptrtoint ptr %v30.i.i to i64
  %v1.i.i2.i.i = and i64 %v0.i.i1.i.i, 1
  %v2.not.i.i.i.i = icmp eq i64 %v1.i.i2.i.i, 0
  br i1 %v2.not.i.i.i.i, label %then3.i.i.i, label %after2.i.i.i

then3.i.i.i:                                      ; preds = %block1.i.i
  %v7.i.i.i = atomicrmw or ptr %v30.i.i, i64 0 monotonic, align 8
  %v8.i.i.i = getelementptr i8, ptr %v30.i.i, i64 8
  %v9.i.i.i = load ptr, ptr %v8.i.i.i, align 8
  br label %rt.lend_buffer.exit.i.i

after2.i.i.i:                                     ; preds = %block1.i.i
  %v12.i.i.i = add nsw i64 %v0.i.i1.i.i, -1
  %v13.i.i.i = lshr exact i64 %v12.i.i.i, 1
  %v21.i.i.i = inttoptr i64 %v13.i.i.i to ptr
  br label %rt.lend_buffer.exit.i.i

rt.lend_buffer.exit.i.i:                          ; preds = %after2.i.i.i, %then3.i.i.i
  %common.ret.op.i3.i.i = phi ptr [ %v9.i.i.i, %then3.i.i.i ], [ %v21.i.i.i, %after2.i.i.i ]
  %v34.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, ptr %common.ret.op.i3.i.i, 0
  %v35.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v34.i.i, ptr %v31.i.i, 1
  %v36.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v35.i.i, i32 0, 2
  %v37.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v36.i.i, i32 %v32.i.i, 3, 0
  %v38.i.i = insertvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v37.i.i, i32 1, 4, 0
  %v39.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } poison, { ptr, ptr, i32, [1 x i32], [1 x i32] } %v38.i.i, 0
  %v40.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %v39.i.i, i8 %v23.i.i, 1
  %v41.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %v40.i.i, i32 %v24.i.i, 2
  %v42.i.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %v41.i.i, i1 true, 3
  br label %kernel.f.exit.i

kernel.f.exit.i:                                  ; preds = %rt.lend_buffer.exit.i.i, %kernel.f.body.exit.i.i
  %common.ret.op.i.i = phi { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } [ %v42.i.i, %rt.lend_buffer.exit.i.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %kernel.f.body.exit.i.i ]
  %v62.i = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i.i, 3
  %v70.i = insertvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i.i, i1 true, 3
  %spec.select.i = select i1 %v62.i, { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %v70.i, { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }
  br label %kernel.f.guard.exit

kernel.f.guard.exit:                              ; preds = %block0.i, %block2.i, %block4.i, %block6.i, %block8.i, %block10.i, %block12.i, %block14.i, %block16.i, %kernel.f.exit.i
  %common.ret.op.i = phi { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block0.i ], [ %spec.select.i, %kernel.f.exit.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block16.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block14.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block12.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block10.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block8.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block6.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block4.i ], [ { { ptr, ptr, i32, [1 x i32], [1 x i32] } poison, i8 poison, i32 poison, i1 false }, %block2.i ]
  %v7 = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i, 3
  br i1 %v7, label %block1, label %block0

common.ret.sink.split:                            ; preds = %rt.tell_status.exit11, %rt.tell_status.exit
  %v1.i3.sink = phi ptr [ %v1.i, %rt.tell_status.exit ], [ %v1.i3, %rt.tell_status.exit11 ]
  %common.ret.op.ph = phi i32 [ 1, %rt.tell_status.exit ], [ 0, %rt.tell_status.exit11 ]
  %v8.i6 = getelementptr inbounds nuw i8, ptr %v21, i64 56
  %v9.i7 = load i64, ptr %v8.i6, align 8
  tail call fastcc void @rt.free_all(ptr %v1.i3.sink, i64 %v9.i7)
  br label %common.ret

common.ret:                                       ; preds = %common.ret.sink.split, %rt.tell_status.exit11, %rt.tell_status.exit
  %common.ret.op = phi i32 [ 0, %rt.tell_status.exit11 ], [ 1, %rt.tell_status.exit ], [ %common.ret.op.ph, %common.ret.sink.split ]
  ret i32 %common.ret.op

block0:                                           ; preds = %kernel.f.guard.exit
  %v0.not.i = icmp eq ptr %p6, null
  br i1 %v0.not.i, label %rt.tell_status.exit, label %then3.i

then3.i:                                          ; preds = %block0
  %v10.i = call fastcc ptr @rt.new_message(ptr nonnull %v21)
  store ptr %v10.i, ptr %p6, align 8
  br label %rt.tell_status.exit

rt.tell_status.exit:                              ; preds = %block0, %then3.i
  %v0.i = getelementptr inbounds nuw i8, ptr %v21, i64 48
  %v1.i = load ptr, ptr %v0.i, align 8
  %v2.not.i = icmp eq ptr %v1.i, null
  br i1 %v2.not.i, label %common.ret, label %common.ret.sink.split

block1:                                           ; preds = %kernel.f.guard.exit
  %v6 = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i, 2
  %v5 = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i, 1
  %v4 = extractvalue { { ptr, ptr, i32, [1 x i32], [1 x i32] }, i8, i32, i1 } %common.ret.op.i, 0
  %v8 = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v4, 0
  %v0.not.i.i.i = icmp eq ptr %v8, null
  br i1 %v0.not.i.i.i, label %rt.release.exit, label %after3.i.i.i

after3.i.i.i:                                     ; preds = %block1
  %v0.i.i.i12 = getelementptr inbounds nuw i8, ptr %v21, i64 48
  %v7.i.i.i13 = load ptr, ptr %v0.i.i.i12, align 8
  %v8.i.i.i14 = getelementptr inbounds nuw i8, ptr %v21, i64 56
  %v9.i.i.i15 = load i64, ptr %v8.i.i.i14, align 8
  %v10.i.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 72
  %v11.i.i.i = load i64, ptr %v10.i.i.i, align 8
  %v12.i.i.i16 = icmp slt i64 %v11.i.i.i, %v9.i.i.i15
  br i1 %v12.i.i.i16, label %after14.i.i.i, label %after14.thread.i.i.i

after14.thread.i.i.i:                             ; preds = %after3.i.i.i
  %v316.i.i.i = add i64 %v9.i.i.i15, -1
  br label %9

after14.i.i.i:                                    ; preds = %after3.i.i.i
  %v18.i.i.i = getelementptr [8 x i8], ptr %v7.i.i.i13, i64 %v11.i.i.i
  %v19.i.i.i = load ptr, ptr %v18.i.i.i, align 8
  %v20.i.i.i = ptrtoint ptr %v19.i.i.i to i64
  %v21.i.i.i21 = and i64 %v20.i.i.i, 1
  %v22.i.i.i = sub nsw i64 0, %v21.i.i.i21
  %v23.i.i.i = getelementptr [1 x i8], ptr %v19.i.i.i, i64 %v22.i.i.i
  %v24.i.i.i = icmp eq ptr %v23.i.i.i, %v8
  %v31.i.i.i = add nsw i64 %v9.i.i.i15, -1
  %cond.fr.i.i.i = freeze i1 %v24.i.i.i
  %spec.select.i.i.i = select i1 %cond.fr.i.i.i, i64 %v11.i.i.i, i64 %v31.i.i.i
  br label %9

9:                                                ; preds = %after14.i.i.i, %after14.thread.i.i.i
  %v318.i.i.i = phi i64 [ %v316.i.i.i, %after14.thread.i.i.i ], [ %v31.i.i.i, %after14.i.i.i ]
  %10 = phi i64 [ %v316.i.i.i, %after14.thread.i.i.i ], [ %spec.select.i.i.i, %after14.i.i.i ]
  %v3810.i.i.i = icmp sgt i64 %10, -1
  br i1 %v3810.i.i.i, label %then39.i.i.i, label %rt.release.exit

then39.i.i.i:                                     ; preds = %9, %latch35.i.i.i
  %v33.sroa.0.011.i.i.i = phi i64 [ %v68.i.i.i, %latch35.i.i.i ], [ %10, %9 ]
  %v42.i.i.i18 = getelementptr [8 x i8], ptr %v7.i.i.i13, i64 %v33.sroa.0.011.i.i.i
  %v43.i.i.i19 = load ptr, ptr %v42.i.i.i18, align 8
  %v46.i.i.i20 = ptrtoint ptr %v43.i.i.i19 to i64
  %v47.i.i.i = and i64 %v46.i.i.i20, 1
  %v48.i.i.i = sub nsw i64 0, %v47.i.i.i
  %v49.i.i.i = getelementptr [1 x i8], ptr %v43.i.i.i19, i64 %v48.i.i.i
  %v50.i.i.i = icmp eq ptr %v49.i.i.i, %v8
  br i1 %v50.i.i.i, label %then53.i.i.i, label %latch35.i.i.i

then53.i.i.i:                                     ; preds = %then39.i.i.i
  %v42.i.i.i18.le = getelementptr [8 x i8], ptr %v7.i.i.i13, i64 %v33.sroa.0.011.i.i.i
  %v56.i.i.i = getelementptr [8 x i8], ptr %v7.i.i.i13, i64 %v318.i.i.i
  %v57.i.i.i = load ptr, ptr %v56.i.i.i, align 8
  store ptr %v57.i.i.i, ptr %v42.i.i.i18.le, align 8
  store i64 %v318.i.i.i, ptr %v8.i.i.i14, align 8
  br label %rt.release.exit

latch35.i.i.i:                                    ; preds = %then39.i.i.i
  %v68.i.i.i = add nsw i64 %v33.sroa.0.011.i.i.i, -1
  %v38.i.i.i = icmp sgt i64 %v33.sroa.0.011.i.i.i, 0
  br i1 %v38.i.i.i, label %then39.i.i.i, label %rt.release.exit

rt.release.exit:                                  ; preds = %latch35.i.i.i, %block1, %9, %then53.i.i.i
  store { ptr, ptr, i32, [1 x i32], [1 x i32] } %v4, ptr %p3, align 8
  store i8 %v5, ptr %p4, align 1
  store i32 %v6, ptr %p5, align 4
  %v0.not.i9 = icmp eq ptr %p6, null
  br i1 %v0.not.i9, label %rt.tell_status.exit11, label %then3.i10

then3.i10:                                        ; preds = %rt.release.exit
  store ptr null, ptr %p6, align 8
  br label %rt.tell_status.exit11

rt.tell_status.exit11:                            ; preds = %rt.release.exit, %then3.i10
  %v0.i2 = getelementptr inbounds nuw i8, ptr %v21, i64 48
  %v1.i3 = load ptr, ptr %v0.i2, align 8
  %v2.not.i4 = icmp eq ptr %v1.i3, null
  br i1 %v2.not.i4, label %common.ret, label %common.ret.sink.split
}

; Function Attrs: nofree nounwind
define range(i32 0, 2) i32 @net_add(ptr readonly captures(address_is_null) %p0, i32 %p1, ptr writeonly captures(address_is_null) %p2, ptr writeonly captures(address_is_null) %p3) local_unnamed_addr #2 {
entry:
  %v21 = alloca [104 x i8], align 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(104) %v21, i8 0, i64 104, i1 false)
  %v17.not.i = icmp eq ptr %p0, null
  br i1 %v17.not.i, label %block0.i, label %block1.i

block0.i:                                         ; preds = %entry
  store ptr @rt.text.19, ptr %v21, align 8
  %v0.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i.i, i8 0, i64 32, i1 false)
  br label %kernel.add.guard.exit

block1.i:                                         ; preds = %entry
  %v18.i = load { ptr, ptr, i32, [1 x i32], [1 x i32] }, ptr %p0, align 8
  %v18.fr.i = freeze { ptr, ptr, i32, [1 x i32], [1 x i32] } %v18.i
  %v20.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v18.fr.i, 1
  %v21.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v18.fr.i, 2
  %v22.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v18.fr.i, 3, 0
  %v23.i = extractvalue { ptr, ptr, i32, [1 x i32], [1 x i32] } %v18.fr.i, 4, 0
  %v24.i = icmp sgt i32 %v22.i, -1
  br i1 %v24.i, label %block3.i, label %block2.i

block2.i:                                         ; preds = %block1.i
  %v25.i = sext i32 %v22.i to i64
  store ptr @rt.text.18, ptr %v21, align 8
  %v0.i1.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v25.i, ptr %v0.i1.i, align 8
  %v2.i2.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i2.i, i8 0, i64 24, i1 false)
  br label %kernel.add.guard.exit

block3.i:                                         ; preds = %block1.i
  %v26.i = icmp eq i32 %v22.i, 0
  %v27.i = icmp eq i32 %v23.i, 1
  %0 = icmp samesign ult i32 %v22.i, 2
  %or.cond.i = or i1 %v27.i, %0
  br i1 %or.cond.i, label %block5.i, label %block4.i

block4.i:                                         ; preds = %block3.i
  %v32.i = sext i32 %v23.i to i64
  store ptr @rt.text.17, ptr %v21, align 8
  %v0.i4.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v32.i, ptr %v0.i4.i, align 8
  %v2.i5.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i5.i, i8 0, i64 24, i1 false)
  br label %kernel.add.guard.exit

block5.i:                                         ; preds = %block3.i
  %v33.i = icmp eq i32 %v21.i, 0
  %v34.i = or i1 %v33.i, %v26.i
  br i1 %v34.i, label %block7.i, label %block6.i

block6.i:                                         ; preds = %block5.i
  %v35.i = sext i32 %v21.i to i64
  store ptr @rt.text.16, ptr %v21, align 8
  %v0.i7.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v35.i, ptr %v0.i7.i, align 8
  %v2.i8.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i8.i, i8 0, i64 24, i1 false)
  br label %kernel.add.guard.exit

block7.i:                                         ; preds = %block5.i
  %v37.i = icmp ne ptr %v20.i, null
  %v38.i = or i1 %v26.i, %v37.i
  br i1 %v38.i, label %block9.i, label %block8.i

block8.i:                                         ; preds = %block7.i
  store ptr @rt.text.15, ptr %v21, align 8
  %v0.i10.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i10.i, i8 0, i64 32, i1 false)
  br label %kernel.add.guard.exit

block9.i:                                         ; preds = %block7.i
  %v36.i = ptrtoint ptr %v20.i to i64
  %v40.i = and i64 %v36.i, 7
  %v41.i = icmp eq i64 %v40.i, 0
  %v42.i = or i1 %v26.i, %v41.i
  br i1 %v42.i, label %block11.i, label %block10.i

block10.i:                                        ; preds = %block9.i
  store ptr @rt.text.14, ptr %v21, align 8
  %v0.i13.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v40.i, ptr %v0.i13.i, align 8
  %v2.i14.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(24) %v2.i14.i, i8 0, i64 24, i1 false)
  br label %kernel.add.guard.exit

block11.i:                                        ; preds = %block9.i
  %v44.not.i = icmp eq ptr %p2, null
  br i1 %v44.not.i, label %block12.i, label %block13.i

block12.i:                                        ; preds = %block11.i
  store ptr @rt.text.13, ptr %v21, align 8
  %v0.i16.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(32) %v0.i16.i, i8 0, i64 32, i1 false)
  br label %kernel.add.guard.exit

block13.i:                                        ; preds = %block11.i
  %v12.i.i = icmp ult i32 %p1, %v22.i
  br i1 %v12.i.i, label %block2.i.i, label %block0.i.i

block0.i.i:                                       ; preds = %block13.i
  %v13.i.i = sext i32 %p1 to i64
  %v14.i.i = zext nneg i32 %v22.i to i64
  store ptr @rt.text.20, ptr %v21, align 8
  %v0.i.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 8
  store i64 %v13.i.i, ptr %v0.i.i.i, align 8
  %v2.i.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 16
  store i64 %v14.i.i, ptr %v2.i.i.i, align 8
  %v4.i.i.i = getelementptr inbounds nuw i8, ptr %v21, i64 24
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(16) %v4.i.i.i, i8 0, i64 16, i1 false)
  br label %kernel.add.exit.i

block2.i.i:                                       ; preds = %block13.i
  %v11.i.i = load double, ptr @net_total, align 8
  %v17.i.i = zext nneg i32 %p1 to i64
  %v18.i.i = getelementptr inbounds nuw double, ptr %v20.i, i64 %v17.i.i
  %v19.i.i = load double, ptr %v18.i.i, align 8
  %v20.i.i = fadd double %v11.i.i, %v19.i.i
  store double %v20.i.i, ptr @net_total, align 8
  %v21.i.i = insertvalue { double, i1 } poison, double %v20.i.i, 0
  %v22.i.i = insertvalue { double, i1 } %v21.i.i, i1 true, 1
  br label %kernel.add.exit.i

kernel.add.exit.i:                                ; preds = %block2.i.i, %block0.i.i
  %common.ret.op.i.i = phi { double, i1 } [ { double poison, i1 false }, %block0.i.i ], [ %v22.i.i, %block2.i.i ]
  %v52.i = extractvalue { double, i1 } %common.ret.op.i.i, 1
  %v56.i = insertvalue { double, i1 } %common.ret.op.i.i, i1 true, 1
  %spec.select.i = select i1 %v52.i, { double, i1 } %v56.i, { double, i1 } { double poison, i1 false }
  br label %kernel.add.guard.exit

kernel.add.guard.exit:                            ; preds = %block0.i, %block2.i, %block4.i, %block6.i, %block8.i, %block10.i, %block12.i, %kernel.add.exit.i
  %common.ret.op.i = phi { double, i1 } [ { double poison, i1 false }, %block0.i ], [ %spec.select.i, %kernel.add.exit.i ], [ { double poison, i1 false }, %block12.i ], [ { double poison, i1 false }, %block10.i ], [ { double poison, i1 false }, %block8.i ], [ { double poison, i1 false }, %block6.i ], [ { double poison, i1 false }, %block4.i ], [ { double poison, i1 false }, %block2.i ]
  %v5 = extractvalue { double, i1 } %common.ret.op.i, 1
  br i1 %v5, label %block1, label %block0

common.ret.sink.split:                            ; preds = %block1, %then3.i
  %.sink = phi ptr [ %v10.i, %then3.i ], [ null, %block1 ]
  %common.ret.op.ph = phi i32 [ 1, %then3.i ], [ 0, %block1 ]
  store ptr %.sink, ptr %p3, align 8
  br label %common.ret

common.ret:                                       ; preds = %common.ret.sink.split, %block1, %block0
  %common.ret.op = phi i32 [ 0, %block1 ], [ 1, %block0 ], [ %common.ret.op.ph, %common.ret.sink.split ]
  ret i32 %common.ret.op

block0:                                           ; preds = %kernel.add.guard.exit
  %v0.not.i = icmp eq ptr %p3, null
  br i1 %v0.not.i, label %common.ret, label %then3.i

then3.i:                                          ; preds = %block0
  %v10.i = call fastcc ptr @rt.new_message(ptr nonnull %v21)
  br label %common.ret.sink.split

block1:                                           ; preds = %kernel.add.guard.exit
  %v4 = extractvalue { double, i1 } %common.ret.op.i, 0
  store double %v4, ptr %p2, align 8
  %v0.not.i9 = icmp eq ptr %p3, null
  br i1 %v0.not.i9, label %common.ret, label %common.ret.sink.split
}

; Function Attrs: mustprogress noinline nounwind willreturn memory(readwrite, target_mem0: none, target_mem1: none)
define internal fastcc noalias noundef ptr @rt.alloc(ptr nonnull captures(none) %p0, i64 %p1) unnamed_addr #3 {
entry:
  %v0.i = icmp slt i64 %p1, 0
  br i1 %v0.i, label %common.ret, label %rt.malloc.exit

rt.malloc.exit:                                   ; preds = %entry
  %0 = tail call i64 @llvm.umax.i64(i64 %p1, i64 1)
  %v7.i = tail call ptr @malloc(i64 %0)
  %v2.not = icmp eq ptr %v7.i, null
  br i1 %v2.not, label %common.ret, label %then7

then7:                                            ; preds = %rt.malloc.exit
  %v0.i.i = getelementptr i8, ptr %p0, i64 48
  %v0.i1.i = getelementptr i8, ptr %p0, i64 56
  %v1.i.i = load i64, ptr %v0.i1.i, align 8
  %v2.i.i = getelementptr i8, ptr %p0, i64 64
  %v3.i.i = load i64, ptr %v2.i.i, align 8
  %v4.i.i = icmp eq i64 %v1.i.i, %v3.i.i
  %v31.pre.i.i = load ptr, ptr %v0.i.i, align 8
  br i1 %v4.i.i, label %then7.i.i, label %rt.record.exit

then7.i.i:                                        ; preds = %then7
  %v11.i.i = shl i64 %v1.i.i, 1
  %v12.i.i = add i64 %v11.i.i, 8
  %v16.i.i = shl i64 %v12.i.i, 3
  %v17.i.i = tail call ptr @realloc(ptr %v31.pre.i.i, i64 %v16.i.i)
  %v20.not.i.i = icmp eq ptr %v17.i.i, null
  br i1 %v20.not.i.i, label %then13, label %after23.i.i

after23.i.i:                                      ; preds = %then7.i.i
  store ptr %v17.i.i, ptr %v0.i.i, align 8
  store i64 %v12.i.i, ptr %v2.i.i, align 8
  %v33.pre.i.i = load i64, ptr %v0.i1.i, align 8
  br label %rt.record.exit

rt.record.exit:                                   ; preds = %then7, %after23.i.i
  %v33.i.i = phi i64 [ %v33.pre.i.i, %after23.i.i ], [ %v1.i.i, %then7 ]
  %v31.i.i = phi ptr [ %v17.i.i, %after23.i.i ], [ %v31.pre.i.i, %then7 ]
  %v34.i.i = getelementptr [8 x i8], ptr %v31.i.i, i64 %v33.i.i
  store ptr %v7.i, ptr %v34.i.i, align 8
  %v36.i.i = load i64, ptr %v0.i1.i, align 8
  %v37.i.i = add i64 %v36.i.i, 1
  store i64 %v37.i.i, ptr %v0.i1.i, align 8
  br label %common.ret

common.ret:                                       ; preds = %entry, %rt.record.exit, %rt.malloc.exit, %then13
  %common.ret.op = phi ptr [ null, %then13 ], [ %v7.i, %rt.record.exit ], [ null, %rt.malloc.exit ], [ null, %entry ]
  ret ptr %common.ret.op

then13:                                           ; preds = %then7.i.i
  tail call void @free(ptr nonnull %v7.i)
  br label %common.ret
}

; Function Attrs: mustprogress nounwind willreturn allockind("free") memory(argmem: readwrite, inaccessiblemem: readwrite)
declare void @free(ptr allocptr noundef captures(none)) local_unnamed_addr #4

; Function Attrs: mustprogress nounwind willreturn allockind("realloc") allocsize(1) memory(argmem: readwrite, inaccessiblemem: readwrite)
declare noalias noundef ptr @realloc(ptr allocptr captures(none), i64 noundef) local_unnamed_addr #5

; Function Attrs: mustprogress nofree nounwind willreturn allockind("alloc,uninitialized") allocsize(0) memory(inaccessiblemem: readwrite)
declare noalias noundef ptr @malloc(i64 noundef) local_unnamed_addr #6

; Function Attrs: noinline nounwind memory(readwrite, target_mem0: none, target_mem1: none)
define internal fastcc void @rt.free_all(ptr nonnull captures(none) %p0, i64 %p1) unnamed_addr #7 {
entry:
  %v54 = icmp sgt i64 %p1, 0
  br i1 %v54, label %then6, label %after3

then6:                                            ; preds = %entry, %latch2
  %v0.sroa.0.05 = phi i64 [ %v24, %latch2 ], [ 0, %entry ]
  %v9 = getelementptr [8 x i8], ptr %p0, i64 %v0.sroa.0.05
  %v10 = load ptr, ptr %v9, align 8
  %v11 = ptrtoint ptr %v10 to i64
  %v12 = and i64 %v11, 1
  %v13.not = icmp eq i64 %v12, 0
  br i1 %v13.not, label %then17, label %latch2

then17:                                           ; preds = %then6
  tail call void @free(ptr %v10)
  br label %latch2

latch2:                                           ; preds = %then6, %then17
  %v24 = add nuw nsw i64 %v0.sroa.0.05, 1
  %exitcond.not = icmp eq i64 %v24, %p1
  br i1 %exitcond.not, label %after3, label %then6

after3:                                           ; preds = %latch2, %entry
  tail call void @free(ptr nonnull %p0)
  ret void
}

; Function Attrs: mustprogress nocallback nofree nounwind willreturn memory(argmem: write)
declare void @llvm.memset.p0.i64(ptr writeonly captures(none), i8, i64, i1 immarg) #8

; Function Attrs: noinline nounwind memory(readwrite, target_mem0: none, target_mem1: none)
define internal fastcc void @rt.release_buffer(ptr nonnull captures(none) %p0, ptr %p1) unnamed_addr #7 {
entry:
  %v0.i = ptrtoint ptr %p1 to i64
  %v1.i = and i64 %v0.i, 1
  %v2.not.i = icmp eq i64 %v1.i, 0
  br i1 %v2.not.i, label %then5, label %after11

then5:                                            ; preds = %entry
  %v6 = load i64, ptr %p1, align 8
  %v7 = add i64 %v6, -2
  store i64 %v7, ptr %p1, align 8
  %v8 = icmp slt i64 %v6, 4
  br i1 %v8, label %then12, label %after11

then12:                                           ; preds = %then5
  %v14 = getelementptr i8, ptr %p1, i64 8
  %v15 = load ptr, ptr %v14, align 8
  tail call fastcc void @rt.free(ptr %p0, ptr %v15)
  %v21.not = icmp eq ptr %v15, %p1
  br i1 %v21.not, label %after11, label %then24

then24:                                           ; preds = %then12
  tail call fastcc void @rt.free(ptr %p0, ptr nonnull %p1)
  br label %after11

after11:                                          ; preds = %entry, %then12, %then24, %then5
  ret void
}

; Function Attrs: noinline nounwind memory(readwrite, target_mem0: none, target_mem1: none)
define internal fastcc void @rt.free(ptr nonnull captures(none) %p0, ptr captures(address) %p1) unnamed_addr #7 {
entry:
  %v0.not.i.i = icmp eq ptr %p1, null
  br i1 %v0.not.i.i, label %then4, label %after3.i.i

after3.i.i:                                       ; preds = %entry
  %v0.i.i = getelementptr i8, ptr %p0, i64 48
  %v7.i.i = load ptr, ptr %v0.i.i, align 8
  %v8.i.i = getelementptr i8, ptr %p0, i64 56
  %v9.i.i = load i64, ptr %v8.i.i, align 8
  %v10.i.i = getelementptr i8, ptr %p0, i64 72
  %v11.i.i = load i64, ptr %v10.i.i, align 8
  %v12.i.i = icmp slt i64 %v11.i.i, %v9.i.i
  br i1 %v12.i.i, label %after14.i.i, label %after14.thread.i.i

after14.thread.i.i:                               ; preds = %after3.i.i
  %v316.i.i = add i64 %v9.i.i, -1
  br label %0

after14.i.i:                                      ; preds = %after3.i.i
  %v18.i.i = getelementptr [8 x i8], ptr %v7.i.i, i64 %v11.i.i
  %v19.i.i = load ptr, ptr %v18.i.i, align 8
  %v20.i.i = ptrtoint ptr %v19.i.i to i64
  %v21.i.i = and i64 %v20.i.i, 1
  %v22.i.i = sub nsw i64 0, %v21.i.i
  %v23.i.i = getelementptr [1 x i8], ptr %v19.i.i, i64 %v22.i.i
  %v24.i.i = icmp eq ptr %v23.i.i, %p1
  %v31.i.i = add nsw i64 %v9.i.i, -1
  %cond.fr.i.i = freeze i1 %v24.i.i
  %spec.select.i.i = select i1 %cond.fr.i.i, i64 %v11.i.i, i64 %v31.i.i
  br label %0

0:                                                ; preds = %after14.i.i, %after14.thread.i.i
  %v318.i.i = phi i64 [ %v316.i.i, %after14.thread.i.i ], [ %v31.i.i, %after14.i.i ]
  %1 = phi i64 [ %v316.i.i, %after14.thread.i.i ], [ %spec.select.i.i, %after14.i.i ]
  %v3810.i.i = icmp sgt i64 %1, -1
  br i1 %v3810.i.i, label %then39.i.i, label %after3

then39.i.i:                                       ; preds = %0, %latch35.i.i
  %v33.sroa.0.011.i.i = phi i64 [ %v68.i.i, %latch35.i.i ], [ %1, %0 ]
  %v42.i.i = getelementptr [8 x i8], ptr %v7.i.i, i64 %v33.sroa.0.011.i.i
  %v43.i.i = load ptr, ptr %v42.i.i, align 8
  %v46.i.i = ptrtoint ptr %v43.i.i to i64
  %v47.i.i = and i64 %v46.i.i, 1
  %v48.i.i = sub nsw i64 0, %v47.i.i
  %v49.i.i = getelementptr [1 x i8], ptr %v43.i.i, i64 %v48.i.i
  %v50.i.i = icmp eq ptr %v49.i.i, %p1
  br i1 %v50.i.i, label %then53.i.i, label %latch35.i.i

then53.i.i:                                       ; preds = %then39.i.i
  %v42.i.i.le = getelementptr [8 x i8], ptr %v7.i.i, i64 %v33.sroa.0.011.i.i
  %v56.i.i = getelementptr [8 x i8], ptr %v7.i.i, i64 %v318.i.i
  %v57.i.i = load ptr, ptr %v56.i.i, align 8
  store ptr %v57.i.i, ptr %v42.i.i.le, align 8
  %v62.i.i = add nuw i64 %v33.sroa.0.011.i.i, 1
  store i64 %v318.i.i, ptr %v8.i.i, align 8
  store i64 %v62.i.i, ptr %v10.i.i, align 8
  %2 = icmp eq ptr %v43.i.i, %p1
  br i1 %2, label %then4, label %after3

latch35.i.i:                                      ; preds = %then39.i.i
  %v68.i.i = add nsw i64 %v33.sroa.0.011.i.i, -1
  %v38.i.i = icmp sgt i64 %v33.sroa.0.011.i.i, 0
  br i1 %v38.i.i, label %then39.i.i, label %after3

then4:                                            ; preds = %entry, %then53.i.i
  tail call void @free(ptr %p1)
  br label %after3

after3:                                           ; preds = %latch35.i.i, %0, %then53.i.i, %then4
  ret void
}

; Function Attrs: cold nofree noinline nounwind optsize
define internal fastcc noalias noundef ptr @rt.new_message(ptr nonnull readonly captures(none) %p0) unnamed_addr #9 {
entry:
  %v0 = tail call fastcc i32 @rt.message(ptr %p0, ptr null, i64 0)
  %v1 = sext i32 %v0 to i64
  %v2 = add nsw i64 %v1, 1
  %v0.i = icmp slt i32 %v0, -1
  br i1 %v0.i, label %after8, label %rt.malloc.exit

rt.malloc.exit:                                   ; preds = %entry
  %0 = tail call i64 @llvm.umax.i64(i64 %v2, i64 1)
  %v7.i = tail call ptr @malloc(i64 %0)
  %v6.not = icmp eq ptr %v7.i, null
  br i1 %v6.not, label %after8, label %then9

then9:                                            ; preds = %rt.malloc.exit
  %v12 = tail call fastcc i32 @rt.message(ptr %p0, ptr nonnull %v7.i, i64 %v2)
  br label %after8

after8:                                           ; preds = %entry, %then9, %rt.malloc.exit
  %common.ret.op.i3 = phi ptr [ null, %rt.malloc.exit ], [ %v7.i, %then9 ], [ null, %entry ]
  ret ptr %common.ret.op.i3
}

; Function Attrs: cold nofree noinline nounwind optsize
define internal fastcc noundef i32 @rt.message(ptr nonnull readonly captures(none) %p0, ptr writeonly captures(none) %p1, i64 range(i64 -2147483647, 2147483649) %p2) unnamed_addr #9 {
entry:
  %v0 = getelementptr i8, ptr %p0, i64 8
  %v1 = load i64, ptr %v0, align 8
  %v3 = getelementptr i8, ptr %p0, i64 16
  %v4 = load i64, ptr %v3, align 8
  %v6 = getelementptr i8, ptr %p0, i64 24
  %v7 = load i64, ptr %v6, align 8
  %v9 = getelementptr i8, ptr %p0, i64 32
  %v10 = load i64, ptr %v9, align 8
  %v11 = load ptr, ptr %p0, align 8
  %v12 = tail call i32 (ptr, i64, ptr, ...) @snprintf(ptr %p1, i64 %p2, ptr %v11, i64 %v1, i64 %v4, i64 %v7, i64 %v10)
  %v13 = getelementptr i8, ptr %p0, i64 40
  %v14 = load ptr, ptr %v13, align 8
  %v15.not = icmp eq ptr %v14, null
  br i1 %v15.not, label %common.ret, label %after18

common.ret:                                       ; preds = %entry, %after18
  %common.ret.op = phi i32 [ %v30, %after18 ], [ %v12, %entry ]
  ret i32 %common.ret.op

after18:                                          ; preds = %entry
  %v22 = sext i32 %v12 to i64
  %v24 = tail call i64 @llvm.usub.sat.i64(i64 %p2, i64 %v22)
  %v26 = getelementptr [1 x i8], ptr %p1, i64 %v22
  %v29 = tail call i32 (ptr, i64, ptr, ...) @snprintf(ptr %v26, i64 %v24, ptr nonnull @rt.constant.6407d9bae21de4b5.1, ptr nonnull %v14)
  %v30 = add i32 %v29, %v12
  br label %common.ret
}

; Function Attrs: nofree nounwind
declare noundef i32 @snprintf(ptr noalias noundef writeonly captures(none), i64 noundef, ptr noundef readonly captures(none), ...) local_unnamed_addr #10

; Function Attrs: mustprogress nounwind willreturn memory(argmem: readwrite, inaccessiblemem: readwrite)
define weak void @net_rt_free(ptr captures(none) %p0) local_unnamed_addr #11 {
entry:
  tail call void @free(ptr %p0)
  ret void
}

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i64 @llvm.usub.sat.i64(i64, i64) #12

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare i64 @llvm.umax.i64(i64, i64) #12

attributes #0 = { mustprogress nocallback nofree nosync nounwind willreturn memory(inaccessiblemem: readwrite) }
attributes #1 = { nounwind "target-cpu"="x86-64" "target-features" }
attributes #2 = { nofree nounwind "target-cpu"="x86-64" "target-features" }
attributes #3 = { mustprogress noinline nounwind willreturn memory(readwrite, target_mem0: none, target_mem1: none) "target-cpu"="x86-64" "target-features" }
attributes #4 = { mustprogress nounwind willreturn allockind("free") memory(argmem: readwrite, inaccessiblemem: readwrite) "alloc-family"="malloc" }
attributes #5 = { mustprogress nounwind willreturn allockind("realloc") allocsize(1) memory(argmem: readwrite, inaccessiblemem: readwrite) "alloc-family"="malloc" }
attributes #6 = { mustprogress nofree nounwind willreturn allockind("alloc,uninitialized") allocsize(0) memory(inaccessiblemem: readwrite) "alloc-family"="malloc" }
attributes #7 = { noinline nounwind memory(readwrite, target_mem0: none, target_mem1: none) "target-cpu"="x86-64" "target-features" }
attributes #8 = { mustprogress nocallback nofree nounwind willreturn memory(argmem: write) }
attributes #9 = { cold nofree noinline nounwind optsize "target-cpu"="x86-64" "target-features" }
attributes #10 = { nofree nounwind }
attributes #11 = { mustprogress nounwind willreturn memory(argmem: readwrite, inaccessiblemem: readwrite) "target-cpu"="x86-64" "target-features" }
attributes #12 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }

!0 = !{!1}
!1 = distinct !{!1, !2}
!2 = distinct !{!2}
!3 = distinct !{}
!4 = distinct !{!4, !5, !6, !7}
!5 = !{!"llvm.loop.parallel_accesses", !3}
!6 = !{!"llvm.loop.isvectorized", i32 1}
!7 = !{!"llvm.loop.unroll.runtime.disable"}
!8 = distinct !{!8, !5, !7, !6}
