//! A function is safe only if the library is a checked build, and then it links to no other. Its
//! arguments and the kernel's indices are checked. What no check covers is trusted, as the `unsafe`
//! code of any dependency is: that the library is the one for which this file was written, and
//! that its kernels use no memory after freeing it, follow no raw pointer of their own making,
//! call only sound external code, and do not race on a mutable global, also in calls from several
//! threads.
//!
//! Every bit pattern is a valid element, so an `i1` in memory is a `u8`. An element that a kernel
//! never wrote, and the padding of a result, hold arbitrary bytes.

#![allow(dead_code, non_snake_case, non_upper_case_globals, unused_imports)]
#![allow(clippy::let_unit_value, clippy::too_many_arguments, clippy::type_complexity)]
#![deny(unsafe_op_in_unsafe_fn)]

// Edition 2024 needs `unsafe extern`, which Rust before 1.82 refuses. Only there is `_` an `expr`.
macro_rules! import {
    (@ $edition_2024:expr, $($items:tt)*) => { unsafe extern "C" { $($items)* } };
    (@ _, $($items:tt)*) => { extern "C" { $($items)* } };
    ($($items:tt)*) => { import! { @ _, $($items)* } };
}

pub use self::support::{Array, Buffer, Layout, Shape, Stored, Strided, View, ViewMut};
pub use self::support::{Bf16, Complex, Error, F16};

mod support {
    use super::IndexType as Index;
    use std::convert::TryFrom;
    use std::ffi::{c_void, CStr};
    use std::ops::{self, Deref, DerefMut, Range};
    use std::os::raw::c_char;
    use std::{fmt, mem, ptr, slice};

    /// A refused argument, or the failure of a kernel.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Error {
        pub message: String,
    }

    impl fmt::Display for Error {
        fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str(&self.message)
        }
    }

    impl std::error::Error for Error {}

    fn require(holds: bool, who: &str, otherwise: &str) -> Result<(), Error> {
        if holds {
            return Ok(());
        }
        Err(Error { message: format!("{} {}", who, otherwise) })
    }

    /// The bits of an IEEE half.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct F16(pub u16);

    /// The bits of a bfloat16.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Bf16(pub u16);

    #[repr(C)]
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Complex<T> {
        pub re: T,
        pub im: T,
    }

    /// The sizes of an array: `[usize; RANK]`, or `Vec<usize>` for an unranked memref.
    pub trait Shape: Clone + fmt::Debug + AsRef<[usize]> + AsMut<[usize]> {
        type Strides: Clone + fmt::Debug + AsRef<[isize]> + AsMut<[isize]>;
        fn zeros(rank: usize) -> (Self, Self::Strides);
    }

    impl<const RANK: usize> Shape for [usize; RANK] {
        type Strides = [isize; RANK];
        fn zeros(_: usize) -> (Self, Self::Strides) {
            ([0; RANK], [0; RANK])
        }
    }

    impl Shape for Vec<usize> {
        type Strides = Vec<isize>;
        fn zeros(rank: usize) -> (Self, Self::Strides) {
            (vec![0; rank], vec![0; rank])
        }
    }

    fn count(sizes: &[usize]) -> u128 {
        sizes.iter().fold(1, |count, &size| count.saturating_mul(size as u128))
    }

    fn row_major<S: Shape>(sizes: &S) -> S::Strides {
        let (mut strides, mut step) = (S::zeros(sizes.as_ref().len()).1, 1isize);
        for (stride, &size) in strides.as_mut().iter_mut().zip(sizes.as_ref()).rev() {
            *stride = step;
            step = step.saturating_mul(isize::try_from(size).unwrap_or(isize::MAX));
        }
        strides
    }

    /// The positions that a view covers, counted from its first element.
    fn span(sizes: &[usize], strides: &[isize]) -> Range<i128> {
        if count(sizes) == 0 {
            return 0..0;
        }
        sizes.iter().zip(strides).fold(0..1, |span, (&size, &stride)| {
            let reach = (size as i128 - 1) * stride as i128;
            span.start.saturating_add(reach.min(0))..span.end.saturating_add(reach.max(0))
        })
    }

    /// Whether each stride steps over all the shorter ones, so that no two indices meet.
    fn is_injective(sizes: &[usize], strides: &[isize]) -> bool {
        let axes = || (0..sizes.len()).filter(|&axis| sizes[axis] > 1);
        let step = |axis: usize| strides[axis].unsigned_abs();
        count(sizes) == 0
            || axes().all(|axis| {
                let shorter = axes().filter(|&other| other != axis && step(other) <= step(axis));
                shorter.map(|other| step(other) * (sizes[other] - 1)).sum::<usize>() < step(axis)
            })
    }

    /// An array whose elements are in `D`. Strides count elements, and may be zero or negative.
    #[derive(Clone, Debug)]
    pub struct Strided<D, S: Shape> {
        data: D,
        offset: usize,
        sizes: S,
        strides: S::Strides,
    }

    impl<D: Copy, const RANK: usize> Copy for Strided<D, [usize; RANK]> {}

    pub type View<'a, T, const RANK: usize> = Strided<&'a [T], [usize; RANK]>;
    pub type ViewMut<'a, T, const RANK: usize> = Strided<&'a mut [T], [usize; RANK]>;
    /// A result, which frees its memory.
    pub type Array<T, const RANK: usize> = Strided<Buffer<T>, [usize; RANK]>;

    impl<T, D: Deref<Target = [T]>, S: Shape> Strided<D, S> {
        /// All of `data`, in row-major order.
        pub fn new(data: D, sizes: S) -> Result<Self, Error> {
            let fits = count(sizes.as_ref()) == data.len() as u128;
            require(fits, "the slice", "does not have as many elements as the sizes give")?;
            let strides = row_major(&sizes);
            Self::with_strides(data, 0, sizes, strides)
        }

        /// The first element is `data[offset]`.
        pub fn with_strides(data: D, offset: usize, sizes: S, strides: S::Strides) -> Result<Self, Error> {
            let is_paired = sizes.as_ref().len() == strides.as_ref().len();
            require(is_paired, "each axis", "needs a size and a stride")?;
            require(count(sizes.as_ref()) <= isize::MAX as u128, "the view", "has too many elements")?;
            let (span, first) = (span(sizes.as_ref(), strides.as_ref()), offset as i128);
            let is_inside = -first <= span.start && span.end <= data.len() as i128 - first;
            require(is_inside, "the view", "reaches out of its slice")?;
            Ok(Self { data, offset, sizes, strides })
        }

        pub fn sizes(&self) -> &S {
            &self.sizes
        }

        pub fn strides(&self) -> &S::Strides {
            &self.strides
        }

        pub fn view(&self) -> Strided<&[T], S> {
            let (sizes, strides) = (self.sizes.clone(), self.strides.clone());
            Strided { data: &self.data, offset: self.offset, sizes, strides }
        }

        pub fn view_mut(&mut self) -> Strided<&mut [T], S>
        where
            D: DerefMut,
        {
            let (sizes, strides) = (self.sizes.clone(), self.strides.clone());
            Strided { data: &mut self.data, offset: self.offset, sizes, strides }
        }

        /// The same array, as an unranked argument takes it.
        pub fn unranked(self) -> Strided<D, Vec<usize>> {
            let (sizes, strides) = (self.sizes.as_ref().to_vec(), self.strides.as_ref().to_vec());
            Strided { data: self.data, offset: self.offset, sizes, strides }
        }

        /// The elements, if they are contiguous and row-major.
        pub fn as_slice(&self) -> Option<&[T]> {
            let (sizes, dense) = (self.sizes.as_ref(), row_major(&self.sizes));
            let agrees =
                |axis: usize| sizes[axis] == 1 || self.strides.as_ref()[axis] == dense.as_ref()[axis];
            let count = count(sizes) as usize;
            (count == 0 || (0..sizes.len()).all(agrees)).then(|| &self.data[self.offset..][..count])
        }

        /// The elements, in row-major order.
        pub fn to_vec(&self) -> Vec<T>
        where
            T: Clone,
        {
            let element = |mut rest: usize| {
                let mut position = self.offset as isize;
                for (&size, &stride) in self.sizes.as_ref().iter().zip(self.strides.as_ref()).rev() {
                    position += (rest % size) as isize * stride;
                    rest /= size;
                }
                self.data[position as usize].clone()
            };
            let gather = || (0..count(self.sizes.as_ref()) as usize).map(element).collect();
            self.as_slice().map_or_else(gather, <[T]>::to_vec)
        }

        fn position(&self, index: &[usize]) -> usize {
            let sizes = self.sizes.as_ref();
            let is_inside = index.len() == sizes.len() && index.iter().zip(sizes).all(|(i, size)| i < size);
            assert!(is_inside, "the index {:?} is out of bounds for the sizes {:?}", index, sizes);
            let steps = index.iter().zip(self.strides.as_ref()).map(|(&i, &stride)| i as isize * stride);
            (self.offset as isize + steps.sum::<isize>()) as usize
        }
    }

    impl<T, D: Deref<Target = [T]>, S: Shape> ops::Index<S> for Strided<D, S> {
        type Output = T;
        fn index(&self, index: S) -> &T {
            &self.data[self.position(index.as_ref())]
        }
    }

    impl<T, D: DerefMut<Target = [T]>, S: Shape> ops::IndexMut<S> for Strided<D, S> {
        fn index_mut(&mut self, index: S) -> &mut T {
            let position = self.position(index.as_ref());
            &mut self.data[position]
        }
    }

    impl<'a, T, D: Deref<Target = [T]>, S: Shape> From<&'a Strided<D, S>> for Strided<&'a [T], S> {
        fn from(array: &'a Strided<D, S>) -> Self {
            array.view()
        }
    }

    impl<'a, T, D: DerefMut<Target = [T]>, S: Shape> From<&'a mut Strided<D, S>> for Strided<&'a mut [T], S> {
        fn from(array: &'a mut Strided<D, S>) -> Self {
            array.view_mut()
        }
    }

    macro_rules! one_axis {
        ($($source:ty $(, $length:ident)? => $view:ident;)*) => {$(
            impl<'a, T $(, const $length: usize)?> From<$source> for $view<'a, T, 1> {
                fn from(data: $source) -> Self {
                    Self { sizes: [data.len()], strides: [1], offset: 0, data }
                }
            }
        )*};
    }
    one_axis! {
        &'a [T] => View;
        &'a [T; N], N => View;
        &'a Vec<T> => View;
        &'a mut [T] => ViewMut;
        &'a mut [T; N], N => ViewMut;
        &'a mut Vec<T> => ViewMut;
    }

    /// A tiled or packed array. `slots` is its whole storage, with the padding: a slice or a
    /// [`Buffer`], which has bytes if the layout is packed.
    #[derive(Clone, Copy, Debug)]
    pub struct Stored<D, const RANK: usize> {
        pub slots: D,
        pub sizes: [usize; RANK],
    }

    /// A tiled or packed layout.
    #[derive(Clone, Copy, Debug)]
    pub struct Layout<const RANK: usize> {
        pub slot_bits: usize,
        pub(super) bytes: fn([u128; RANK]) -> u128,
        pub(super) slot: fn([u128; RANK], [u128; RANK]) -> u128,
    }

    impl<const RANK: usize> Layout<RANK> {
        /// It is `usize::MAX` if no memory could hold them.
        pub fn storage_bytes(&self, sizes: [usize; RANK]) -> usize {
            match count(&sizes) {
                0 => 0,
                count if count > u64::MAX as u128 => usize::MAX,
                _ => usize::try_from((self.bytes)(sizes.map(|n| n as u128))).unwrap_or(usize::MAX),
            }
        }

        /// The slot of an element. A packed one starts at bit `slot * slot_bits`, low bits first.
        pub fn position(&self, sizes: [usize; RANK], index: [usize; RANK]) -> usize {
            (self.slot)(sizes.map(|n| n as u128), index.map(|i| i as u128)) as usize
        }
    }

    /// The memory of a result, which is freed when this is dropped.
    pub struct Buffer<T> {
        allocated: *mut c_void,
        elements: *mut [T],
    }

    // SAFETY: It is the only owner of its memory, as a `Box<[T]>` is.
    unsafe impl<T: Send> Send for Buffer<T> {}
    unsafe impl<T: Sync> Sync for Buffer<T> {}

    impl<T> Deref for Buffer<T> {
        type Target = [T];
        fn deref(&self) -> &[T] {
            unsafe { &*self.elements }
        }
    }

    impl<T> DerefMut for Buffer<T> {
        fn deref_mut(&mut self) -> &mut [T] {
            unsafe { &mut *self.elements }
        }
    }

    impl<T> Drop for Buffer<T> {
        fn drop(&mut self) {
            unsafe { rt_free(self.allocated) }
        }
    }

    impl<T> fmt::Debug for Buffer<T> {
        fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(formatter, "Buffer({} elements)", self.len())
        }
    }

    // The rest is for the functions below.

    import! {
        #[link_name = "PREFIXrt_checked"]
        static RT_CHECKED: u8;
        #[link_name = "PREFIXrt_free"]
        fn rt_free(memory: *mut c_void);
        #[link_name = "PREFIXrt_async_content"]
        fn rt_async_content(handle: *mut c_void) -> *const c_void;
        #[link_name = "PREFIXrt_async_message"]
        fn rt_async_message(handle: *mut c_void) -> *mut c_char;
        #[link_name = "PREFIXrt_async_drop"]
        fn rt_async_drop(handle: *mut c_void);
    }

    /// Only a checked build has this symbol, and no optimisation removes a volatile read.
    #[inline]
    pub fn link_only_if_checked() {
        unsafe { ptr::read_volatile(&RT_CHECKED) };
    }

    /// The sizes come first in `extents`, and then the strides.
    #[repr(C)]
    pub struct Descriptor<const EXTENTS: usize> {
        allocated: *mut c_void,
        aligned: *mut c_void,
        offset: Index,
        extents: [Index; EXTENTS],
    }

    #[repr(C)]
    pub struct Unranked {
        rank: Index,
        descriptor: *mut c_void,
    }

    /// What an argument borrows. A borrow outlasts the call, so the pointer stays valid.
    pub trait Borrowed<T>: Deref<Target = [T]> {
        const IS_MUTABLE: bool;
        fn into_pointer(self) -> *mut T;
    }

    impl<T> Borrowed<T> for &[T] {
        const IS_MUTABLE: bool = false;
        fn into_pointer(self) -> *mut T {
            self.as_ptr() as *mut T
        }
    }

    impl<T> Borrowed<T> for &mut [T] {
        const IS_MUTABLE: bool = true;
        fn into_pointer(self) -> *mut T {
            self.as_mut_ptr()
        }
    }

    fn narrow(who: &str, number: u128) -> Result<Index, Error> {
        require(number <= Index::MAX as u128, who, "is too large for the library's index type")?;
        Ok(number as Index)
    }

    impl<const EXTENTS: usize> Descriptor<EXTENTS> {
        /// The library checks the static sizes and strides. `offset` is the type's, if that is static.
        pub fn of<T, D: Borrowed<T>, S: Shape>(
            who: &str,
            view: Strided<D, S>,
            offset: Option<i128>,
        ) -> Result<Self, Error> {
            // The view may come from a container of the user's, whose `Deref` has changed its answer.
            let view = Strided::with_strides(view.data, view.offset, view.sizes, view.strides)?;
            let (sizes, strides) = (view.sizes.as_ref(), view.strides.as_ref());
            require(
                !D::IS_MUTABLE || is_injective(sizes, strides),
                who,
                "is written, and may overlap itself",
            )?;
            Self::at(who, view.data.into_pointer().wrapping_add(view.offset), sizes, strides, offset)
        }

        pub fn of_stored<T, D: Borrowed<T>, const RANK: usize>(
            who: &str,
            stored: Stored<D, RANK>,
            layout: Layout<RANK>,
        ) -> Result<Self, Error> {
            let bytes = layout.storage_bytes(stored.sizes);
            require(
                bytes <= mem::size_of_val(&*stored.slots),
                who,
                "has too few slots for its sizes and its layout",
            )?;
            narrow(who, bytes as u128 * 8 / layout.slot_bits as u128)?;
            Self::at(who, stored.slots.into_pointer(), &stored.sizes, &[0; RANK], Some(0))
        }

        fn at<T>(
            who: &str,
            first: *mut T,
            sizes: &[usize],
            strides: &[isize],
            offset: Option<i128>,
        ) -> Result<Self, Error> {
            let (span, rank) = (span(sizes, strides), sizes.len());
            let offset = offset.unwrap_or(-span.start);
            require(2 * rank <= EXTENTS, who, "has too many axes")?;
            narrow(who, count(sizes).max((offset.abs() + span.end - span.start) as u128))?;
            let mut extents = [0; EXTENTS];
            for axis in 0..rank {
                extents[axis] = narrow(who, sizes[axis] as u128)?;
                extents[rank + axis] = strides[axis] as Index; // It fits, or is never used.
            }
            let allocated = first.wrapping_offset(span.start as isize).cast();
            let aligned = first.wrapping_offset(-offset as isize).cast();
            Ok(Self { allocated, aligned, offset: offset as Index, extents })
        }

        pub fn unranked(&mut self, rank: usize) -> Unranked {
            Unranked { rank: rank as Index, descriptor: (self as *mut Self).cast() }
        }

        /// # Safety
        /// This and the next three take a result that a call has written, with elements of type `T`.
        pub unsafe fn own<T, S: Shape>(self) -> Strided<Buffer<T>, S> {
            unsafe { self.own_with(&self.extents) }
        }

        pub unsafe fn own_stored<T, const RANK: usize>(
            self,
            layout: Layout<RANK>,
        ) -> Stored<Buffer<T>, RANK> {
            let sizes = std::array::from_fn(|axis| self.extents[axis] as usize);
            let count = layout.storage_bytes(sizes) / mem::size_of::<T>();
            Stored { slots: unsafe { self.buffer(0..count as i128) }, sizes }
        }

        unsafe fn own_with<T, S: Shape>(&self, extents: &[Index]) -> Strided<Buffer<T>, S> {
            let rank = extents.len() / 2;
            let (mut sizes, mut strides) = S::zeros(rank);
            for axis in 0..rank {
                sizes.as_mut()[axis] = extents[axis] as usize;
                strides.as_mut()[axis] = extents[rank + axis] as isize;
            }
            let span = span(sizes.as_ref(), strides.as_ref());
            Strided { offset: -span.start as usize, data: unsafe { self.buffer(span) }, sizes, strides }
        }

        unsafe fn buffer<T>(&self, span: Range<i128>) -> Buffer<T> {
            let start =
                self.aligned.cast::<T>().wrapping_offset((self.offset as i128 + span.start) as isize);
            let elements = match (span.end - span.start) as usize {
                count if count > 0 && !self.aligned.is_null() => {
                    ptr::slice_from_raw_parts_mut(start, count)
                }
                _ => ptr::slice_from_raw_parts_mut(ptr::NonNull::dangling().as_ptr(), 0),
            };
            Buffer { allocated: self.allocated, elements }
        }
    }

    impl Unranked {
        /// # Safety
        /// As for `Descriptor::own`.
        pub unsafe fn own<T>(self) -> Strided<Buffer<T>, Vec<usize>> {
            let head = self.descriptor.cast::<Descriptor<0>>();
            unsafe {
                let extents =
                    slice::from_raw_parts(ptr::addr_of!((*head).extents).cast(), 2 * self.rank as usize);
                let array = (*head).own_with(extents);
                rt_free(self.descriptor);
                array
            }
        }
    }

    pub fn check_dense<T, D: Deref<Target = [T]>, S: Shape>(
        who: &str,
        view: &Strided<D, S>,
    ) -> Result<(), Error> {
        require(view.as_slice().is_some(), who, "is a tensor, which must be row-major")
    }

    /// One call. Every result gets its owner before a task's failure is returned, so that none leaks.
    pub struct Call {
        pub message: *mut c_char,
        has_failed: bool,
    }

    impl Call {
        pub const START: Self = Self { message: ptr::null_mut(), has_failed: false };

        pub fn check(&self, status: i32) -> Result<(), Error> {
            let message = match (status, self.message.is_null()) {
                (0, _) => return Ok(()),
                (_, true) => "the call failed, and there was no memory for its message".into(),
                (_, false) => unsafe { CStr::from_ptr(self.message) }.to_string_lossy().into_owned(),
            };
            Err(Error { message })
        }

        pub fn finish<Results>(self, results: Results) -> Result<Results, Error> {
            self.check(self.has_failed.into()).map(|()| results)
        }

        /// Drops a handle, and gives what is `depth` handles deep in it; or zeros, after a failure.
        ///
        /// # Safety
        /// The handle is a result, and that content is a `Raw`.
        pub unsafe fn wait<Raw>(&mut self, outermost: *mut c_void, depth: usize) -> Raw {
            unsafe {
                let (mut handle, mut raw) = (outermost, mem::zeroed());
                for level in 1..=depth {
                    let content = rt_async_content(handle);
                    if content.is_null() {
                        if !mem::replace(&mut self.has_failed, true) {
                            self.message = rt_async_message(handle);
                        }
                        break;
                    } else if level < depth {
                        handle = content.cast::<*mut c_void>().read();
                    } else {
                        raw = content.cast::<Raw>().read_unaligned();
                    }
                }
                rt_async_drop(outermost);
                raw
            }
        }
    }

    impl Drop for Call {
        fn drop(&mut self) {
            if !self.message.is_null() {
                unsafe { rt_free(self.message.cast()) }
            }
        }
    }
}
