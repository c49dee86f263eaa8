; A versioned DLPack capsule whose tensor holds a legacy one. A consumer may free it on any thread,
; with an exception pending, or while the interpreter exits, so no Python code can do that.

@name = internal constant [19 x i8] c"dltensor_versioned\00"

declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare i32 @PyCapsule_IsValid(ptr, ptr)
declare ptr @PyErr_NoMemory()
declare ptr @malloc(i64)
declare void @free(ptr)

; A capsule of a copy of %filled, which gets its deleter here. Null with an exception on failure.
define ptr @py.versioned_capsule(ptr %filled) {
  %managed = call ptr @malloc(i64 $size_bytes)
  %has_failed = icmp eq ptr %managed, null
  br i1 %has_failed, label %failed, label %wrap
wrap:
  %fields = load [$size_bytes x i8], ptr %filled
  store [$size_bytes x i8] %fields, ptr %managed
  %deleter_slot = getelementptr i8, ptr %managed, i64 $deleter_offset
  store ptr @delete, ptr %deleter_slot
  %capsule = call ptr @PyCapsule_New(ptr %managed, ptr @name, ptr @destroy)
  ret ptr %capsule
failed:
  %null = call ptr @PyErr_NoMemory()
  ret ptr %null
}

define internal void @delete(ptr %managed) {
  %context_slot = getelementptr i8, ptr %managed, i64 $context_offset
  %legacy = load ptr, ptr %context_slot
  %deleter_slot = getelementptr i8, ptr %legacy, i64 $legacy_deleter_offset
  %deleter = load ptr, ptr %deleter_slot
  call void %deleter(ptr %legacy)
  call void @free(ptr %managed)
  ret void
}

; A consumer that takes the tensor renames the capsule, and calls the deleter itself.
define internal void @destroy(ptr %capsule) {
  %validity = call i32 @PyCapsule_IsValid(ptr %capsule, ptr @name)
  %is_unused = icmp ne i32 %validity, 0
  br i1 %is_unused, label %unused, label %done
unused:
  %managed = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr @name)
  call void @delete(ptr %managed)
  br label %done
done:
  ret void
}
