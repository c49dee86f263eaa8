#accesses = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]
#trait = {indexing_maps = #accesses, iterator_types = ["parallel", "parallel", "reduction"]}
#along = affine_map<(i) -> (i)>

func.func @memory(%m: memref<?x?xf32>, %mv: memref<?xvector<4xf32>>, %m0: memref<f32>, %t: tensor<?x?xf32>, %ms: memref<2x4xf32>,
                  %i: index, %k: vector<4xi1>, %v: vector<4xf32>, %at: vector<4xi32>) {
  %0 = vector.load %m[%i, %i] : memref<?x?xf32>, vector<2x4xf32>
  %1 = vector.load %mv[%i] {alignment = 16 : i64, nontemporal = true, note} : memref<?xvector<4xf32>>, vector<4xf32>
  %2 = vector.load %m0[] : memref<f32>, vector<f32>
  vector.store %v, %m[%i, %i] {nontemporal = false} : memref<?x?xf32>, vector<4xf32>
  %3 = vector.maskedload %m[%i, %i], %k, %v {alignment = 4 : i64} : memref<?x?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%i, %i], %k, %v : memref<?x?xf32>, vector<4xi1>, vector<4xf32>
  %4 = vector.expandload %m[%i, %i], %k, %v : memref<?x?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.compressstore %m[%i, %i], %k, %v {alignment = 4 : i64} : memref<?x?xf32>, vector<4xi1>, vector<4xf32>
  %5 = vector.gather %m[%i, %i] [%at], %k, %v : memref<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %6 = vector.gather %t[%i, %i] [%at], %k, %v : tensor<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%i, %i] [%at], %k, %v : memref<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %7 = vector.scatter %t[%i, %i] [%at], %k, %v : tensor<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<?x?xf32>
  %8 = vector.type_cast %ms : memref<2x4xf32> to memref<vector<2x4xf32>>
  return
}

func.func @transfers(%m: memref<?x?xf32>, %mv: memref<?x?xvector<4xf32>>, %m0: memref<f32>, %t: tensor<?x?xf32>, %i: index,
                     %f: f32, %k: vector<4xi1>, %k2: vector<4x2xi1>, %v: vector<4xf32>, %w: vector<2x4xf32>) {
  %0 = vector.transfer_read %m[%i, %i], %f : memref<?x?xf32>, vector<4xf32>
  %1 = vector.transfer_read %m[%i, %i], %f, %k {in_bounds = [true], note} : memref<?x?xf32>, vector<4xf32>
  %2 = vector.transfer_read %m[%i, %i], %f, %k2 {permutation_map = affine_map<(a, b) -> (b, a)>} : memref<?x?xf32>, vector<2x4xf32>
  %3 = vector.transfer_read %t[%i, %i], %f, %k {in_bounds = [false, true], permutation_map = affine_map<(a, b) -> (a, 0)>} : tensor<?x?xf32>, vector<4x3xf32>
  %4 = vector.transfer_read %mv[%i, %i], %v : memref<?x?xvector<4xf32>>, vector<2x4xf32>
  %5 = vector.transfer_read %m0[], %f : memref<f32>, vector<f32>
  %6 = vector.transfer_read %m0[], %f {in_bounds = [true], permutation_map = affine_map<() -> (0)>} : memref<f32>, vector<1xf32>
  %7 = vector.transfer_read %m[%i, %i], %f : memref<?x?xf32>, vector<f32>
  vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<?x?xf32>
  vector.transfer_write %5, %m0[] : vector<f32>, memref<f32>
  vector.transfer_write %w, %m[%i, %i], %k2 {permutation_map = affine_map<(a, b) -> (b, a)>} : vector<2x4xf32>, memref<?x?xf32>
  %8 = vector.transfer_write %v, %t[%i, %i], %k {in_bounds = [true]} : vector<4xf32>, tensor<?x?xf32>
  %9 = vector.mask %k { vector.transfer_read %m[%i, %i], %f : memref<?x?xf32>, vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  %10 = vector.mask %k, %v { vector.transfer_read %m[%i, %i], %f : memref<?x?xf32>, vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  vector.mask %k { vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<?x?xf32> } {note} : vector<4xi1>
  %11 = vector.mask %k { vector.reduction <add>, %v : vector<4xf32> into f32 } : vector<4xi1> -> f32
  %12 = vector.mask %k { vector.yield %v : vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  %13 = vector.mask %k {
    %sum = vector.reduction <add>, %v : vector<4xf32> into f32
    vector.yield %sum : f32
  } : vector<4xi1> -> f32
  vector.mask %k {} : vector<4xi1>
  return
}

func.func @shapes(%i: index, %f: f32, %z: vector<f32>, %v: vector<4xf32>, %w: vector<2x4xf32>, %s: vector<[4]xf32>) {
  %0 = vector.create_mask %i, %i : vector<2x4xi1>
  %1 = vector.create_mask %i : vector<i1>
  %2 = vector.constant_mask [1, 3] : vector<2x4xi1>
  %3 = vector.step : vector<4xindex>
  %4 = vector.from_elements %f, %f : vector<1x2xf32>
  %5:4 = vector.to_elements %v : vector<4xf32>
  %6 = vector.broadcast %f : f32 to vector<2x4xf32>
  %7 = vector.broadcast %v {note} : vector<4xf32> to vector<2x4xf32>
  %8 = vector.extract %w[1, %i] : f32 from vector<2x4xf32>
  %9 = vector.extract %w[-1] : vector<4xf32> from vector<2x4xf32>
  %10 = vector.extract %z[] : f32 from vector<f32>
  %11 = vector.insert %f, %w[%i, 3] : f32 into vector<2x4xf32>
  %12 = vector.insert %v, %w[0] : vector<4xf32> into vector<2x4xf32>
  %13 = vector.insert %f, %z[] : f32 into vector<f32>
  %14 = vector.extract_strided_slice %w {offsets = [1], sizes = [1], strides = [1]} : vector<2x4xf32> to vector<1x4xf32>
  %15 = vector.insert_strided_slice %v, %w {offsets = [1, 0], strides = [1]} : vector<4xf32> into vector<2x4xf32>
  %16 = vector.shuffle %v, %v [7, -1, 0] : vector<4xf32>, vector<4xf32>
  %17 = vector.shuffle %z, %z [1, 0] : vector<f32>, vector<f32>
  %18 = vector.shuffle %w, %14 [2] : vector<2x4xf32>, vector<1x4xf32>
  %19 = vector.interleave %w, %w : vector<2x4xf32> -> vector<2x8xf32>
  %20 = vector.interleave %z, %z : vector<f32> -> vector<2xf32>
  %21, %22 = vector.deinterleave %w : vector<2x4xf32> -> vector<2x2xf32>
  %23 = vector.transpose %w, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %24 = vector.transpose %z, [] : vector<f32> to vector<f32>
  %25 = vector.shape_cast %w : vector<2x4xf32> to vector<8xf32>
  %26 = vector.bitcast %w : vector<2x4xf32> to vector<2x16xi8>
  %27 = vector.vscale
  %28 = vector.scalable.insert %v, %s[0] : vector<4xf32> into vector<[4]xf32>
  %29 = vector.scalable.extract %s[4] : vector<4xf32> from vector<[4]xf32>
  %30 = vector.shape_cast %s : vector<[4]xf32> to vector<2x[2]xf32>
  return
}

func.func @arithmetic(%f: f32, %u: vector<2xf32>, %v: vector<4xf32>, %w: vector<2x4xf32>, %n: vector<4xi32>,
                      %h: vector<2x2xf16>, %g: vector<2x4xf16>) {
  %0 = vector.fma %v, %v, %v : vector<4xf32>
  %1 = vector.reduction <maximumf>, %v : vector<4xf32> into f32
  %2 = vector.reduction <add>, %v, %f fastmath<reassoc,nnan> {note} : vector<4xf32> into f32
  %3 = vector.reduction #vector.kind<xor>, %n : vector<4xi32> into i32
  %4 = vector.multi_reduction <mul>, %w, %u [1] : vector<2x4xf32> to vector<2xf32>
  %5 = vector.multi_reduction <add>, %w, %f {note} [0, 1] : vector<2x4xf32> to f32
  %6 = vector.outerproduct %u, %v : vector<2xf32>, vector<4xf32>
  %7 = vector.outerproduct %u, %v, %w {kind = #vector.kind<maxnumf>} : vector<2xf32>, vector<4xf32>
  %8 = vector.outerproduct %v, %f, %v : vector<4xf32>, f32
  %9 = vector.contract #trait %h, %g, %w : vector<2x2xf16>, vector<2x4xf16> into vector<2x4xf32>
  %10 = vector.contract {indexing_maps = [#along, #along, affine_map<(i) -> ()>], iterator_types = ["reduction"],
                         kind = #vector.kind<minimumf>} %v, %v, %f {note} : vector<4xf32>, vector<4xf32> into f32
  %11:2 = vector.scan <add>, %w, %u {inclusive = true, reduction_dim = 1 : i64} : vector<2x4xf32>, vector<2xf32>
  vector.print %w : vector<2x4xf32>
  vector.print %f : f32 punctuation <comma>
  vector.print punctuation <open>
  vector.print punctuation #vector.punctuation<no_punctuation>
  vector.print str "a \"word\"\n"
  vector.print str "caf\C3\A9"
  vector.print
  return
}
