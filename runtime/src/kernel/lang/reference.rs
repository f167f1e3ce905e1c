//! A kernel's references.
//!
//! Many threads hold `&mut [T]` to one buffer at once, which real references must not, so a
//! kernel's are raw pointers with a lifetime and an access. All threads of a launch take turns on
//! one host thread, so their races are no undefined behaviour, and a [`Watch`] reports them.

use std::marker::PhantomData;

use gpu_pipeline_ir as ir;
use gpu_pipeline_prover::Action;

use super::value::Value;
use crate::kernel::cpu::{Mode, Watch};
use crate::kernel::fault::{Cause, Fault, Outcome, Site};

/// The access of `&`.
#[derive(Clone, Copy, Debug)]
pub struct Read;
/// The access of an `#[out]` parameter.
#[derive(Clone, Copy, Debug)]
pub struct Write;
/// The access of `&mut`.
#[derive(Clone, Copy, Debug)]
pub struct ReadWrite;

/// [`Read`], [`Write`] or [`ReadWrite`].
pub trait Access: Copy {
    /// Whether it allows writing.
    const WRITES: bool = !matches!(Self::IR, ir::Access::Read);
    /// The same in the IR.
    const IR: ir::Access;
}
impl Access for Read {
    const IR: ir::Access = ir::Access::Read;
}
impl Access for Write {
    const IR: ir::Access = ir::Access::Write;
}
impl Access for ReadWrite {
    const IR: ir::Access = ir::Access::ReadWrite;
}

/// An access that allows reading.
#[diagnostic::on_unimplemented(
    message = "this reads an `#[out]` parameter, which may be unwritten",
    label = "an `#[out]` parameter can only be written",
    note = "keep the value in a variable, or remove `#[out]` from the parameter"
)]
pub trait Readable: Copy {}
#[diagnostic::do_not_recommend]
impl Readable for Read {}
#[diagnostic::do_not_recommend]
impl Readable for ReadWrite {}

/// An access that allows writing.
#[diagnostic::on_unimplemented(
    message = "this writes through a `&` reference",
    label = "it can only be read",
    note = "declare the parameter or reference with `&mut`"
)]
pub trait Writable: Copy {}
#[diagnostic::do_not_recommend]
impl Writable for Write {}
#[diagnostic::do_not_recommend]
impl Writable for ReadWrite {}

/// An access that includes the access `A`.
pub trait Grants<A> {}
impl<A: Readable> Grants<Read> for A {}
impl<A: Writable> Grants<Write> for A {}
impl<A: Readable + Writable> Grants<ReadWrite> for A {}

/// `&T` or `&mut T`. It points to a valid `T`, which it may write if `A` is [`Writable`].
#[derive(Clone, Copy, Debug)]
pub struct Ref<'a, T, A>(*mut T, Watch, PhantomData<(&'a (), A)>);

/// `&[T]` or `&mut [T]`, with the promise of a [`Ref`] for each element.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a, T, A>(*mut T, usize, Watch, PhantomData<(&'a (), A)>);

impl<'a, T> Ref<'a, T, Read> {
    #[inline(always)]
    pub(crate) fn shared(value: &'a T) -> Self {
        Self((&raw const *value).cast_mut(), Watch::NONE, PhantomData)
    }
}

impl<'a, T> Slice<'a, T, Read> {
    #[inline(always)]
    pub(crate) fn shared(items: &'a [T]) -> Self {
        Self(items.as_ptr().cast_mut(), items.len(), Watch::NONE, PhantomData)
    }
}

impl<'a, T, A> Slice<'a, T, A> {
    /// # Safety
    ///
    /// The elements are valid and aligned for `'a`, and no other host thread conflicts with `A`.
    /// A watch that is on was made for memory that includes them.
    #[inline(always)]
    pub(crate) unsafe fn new(items: *mut T, len: usize, watch: Watch) -> Self {
        Self(items, len, watch, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<Ref<'a, T, A>> {
        if index >= self.1 {
            return None;
        }
        // SAFETY: the element is within the slice.
        Some(Ref(unsafe { self.0.add(index) }, self.2, PhantomData))
    }
}

/// Makes a reference to a variable. A variable that holds a reference has inherent methods of the
/// same names, which win and return that reference: this is how `x[i]` and `p.field` dereference.
pub trait Variable: Sized {
    /// `&self`.
    #[inline(always)]
    fn gpu_borrow(&self) -> Ref<'_, Self, Read> {
        Ref::shared(self)
    }
    /// `&mut self`.
    #[inline(always)]
    fn gpu_borrow_mut(&mut self) -> Ref<'_, Self, ReadWrite> {
        Ref(self, Watch::NONE, PhantomData)
    }
}

impl<T> Variable for T {}

/// How a pattern takes a value apart. As with [`Variable`], a reference has inherent methods of the
/// same names, which look through it.
pub trait Matched: Copy {
    /// Turns a reference to a reference into the inner one.
    #[inline(always)]
    fn gpu_peel(self) -> Self {
        self
    }
    /// A part of a value, or a reference to a part of what a reference points to.
    #[inline(always)]
    fn gpu_part<F: Copy>(self, pick: impl Fn(&Self) -> &F) -> F {
        *pick(&self)
    }
    /// An `Option`, or for a reference to one, an `Option` of a reference to its content.
    #[inline(always)]
    fn gpu_option(self) -> Self {
        self
    }
}

impl<T: Copy> Matched for T {}

impl<'a, T, A> Ref<'a, T, A> {
    /// See [`Matched`].
    #[inline(always)]
    pub fn gpu_part<F>(self, pick: impl Fn(&T) -> &F) -> Ref<'a, F, A> {
        field(self, pick)
    }
}

impl<'a, T: Copy, A: Readable> Ref<'a, Option<T>, A> {
    /// See [`Matched`].
    #[inline(always)]
    pub fn gpu_option(self) -> Option<Ref<'a, T, A>> {
        peek(self)?;
        Some(field(self, |option| option.as_ref().expect("it is `Some`")))
    }
}

impl<'a, T: Copy, A: Copy, B> Ref<'_, Ref<'a, T, A>, B> {
    /// See [`Matched`].
    #[inline(always)]
    pub fn gpu_peel(self) -> Ref<'a, T, A> {
        // SAFETY: a `Ref` points to a valid value. One that holds a reference is never watched.
        unsafe { *self.0 }
    }
}

/// A [`Ref`] or a [`Slice`].
#[diagnostic::on_unimplemented(message = "`{Self}` is not a reference")]
pub trait Reference {
    /// Its access.
    type Access;
    /// The same reference, read-only.
    type Shared;
    /// Gives up writing.
    fn downgrade(self, proof: Readability) -> Self::Shared;
}

/// Only [`share`] can make one, after checking the access.
pub struct Readability(());

macro_rules! references {
    ($($name:ident($($field:tt)*),)*) => {$(
        impl<T, A> $name<'_, T, A> {
            /// See [`Variable`].
            #[inline(always)]
            pub fn gpu_borrow(self) -> Self {
                self
            }
            /// See [`Variable`].
            #[inline(always)]
            pub fn gpu_borrow_mut(self) -> Self {
                self
            }
        }

        impl<'a, T, A> Reference for $name<'a, T, A> {
            type Access = A;
            type Shared = $name<'a, T, Read>;
            #[inline(always)]
            fn downgrade(self, _: Readability) -> Self::Shared {
                $name($(self.$field,)* PhantomData)
            }
        }

        impl<T: Value, A: Copy> Value for $name<'_, T, A> {
            fn ir_type() -> ir::Type {
                ir::Type::$name(T::ir_type().into())
            }
            fn ir_constant(&self) -> ir::Constant {
                unreachable!("no constant holds a kernel's reference")
            }
        }
    )*};
}

references! {
    Ref(0 1),
    Slice(0 1 2),
}

/// A reference to a slice or an array.
#[diagnostic::on_unimplemented(
    message = "this is not a slice or an array",
    label = "its reference has the type `{Self}`"
)]
pub trait Items<'a>: Copy {
    /// The element type.
    type Item;
    /// Its access.
    type Access;
    /// All of the elements.
    fn slice(self) -> Slice<'a, Self::Item, Self::Access>;
}

impl<'a, T: Copy, A: Copy> Items<'a> for Slice<'a, T, A> {
    type Item = T;
    type Access = A;
    #[inline(always)]
    fn slice(self) -> Self {
        self
    }
}

impl<'a, T: Copy, A: Copy, const N: usize> Items<'a> for Ref<'a, [T; N], A> {
    type Item = T;
    type Access = A;
    #[inline(always)]
    fn slice(self) -> Slice<'a, T, A> {
        Slice(self.0.cast(), N, self.1, PhantomData)
    }
}

/// What can be given where `&[T]` or `&mut [T]` is declared.
#[diagnostic::on_unimplemented(message = "expected a reference to a slice or array of `{T}`")]
pub trait AsSlice<'a, T, A> {
    /// The coercion.
    fn coerce(self) -> Slice<'a, T, A>;
}

impl<'a, R: Items<'a, Access: Grants<A>>, A> AsSlice<'a, R::Item, A> for R {
    #[inline(always)]
    fn coerce(self) -> Slice<'a, R::Item, A> {
        let slice = self.slice();
        Slice(slice.0, slice.1, slice.2, PhantomData)
    }
}

/// What the host can give a `#[gpu_fn]` for a slice.
macro_rules! host_slices {
    ($([$($generics:tt)*] $items:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, T, $($generics)*> AsSlice<'a, T, Read> for &'a $items {
            #[inline(always)]
            fn coerce(self) -> Slice<'a, T, Read> {
                Slice::shared(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'a, T, A, $($generics)*> AsSlice<'a, T, A> for &'a mut $items {
            #[inline(always)]
            fn coerce(self) -> Slice<'a, T, A> {
                Slice(self.as_mut_ptr(), self.len(), Watch::NONE, PhantomData)
            }
        }
    )*};
}

host_slices! {
    [] [T];
    [] Vec<T>;
    [const N: usize] [T; N];
}

/// What can be given where `&T` or `&mut T` is declared.
#[diagnostic::on_unimplemented(message = "expected a reference to `{T}`, found `{Self}`")]
pub trait AsRef<'a, T, A> {
    /// The coercion.
    fn coerce(self) -> Ref<'a, T, A>;
}

impl<'a, T: Copy, B: Copy + Grants<A>, A> AsRef<'a, T, A> for Ref<'a, T, B> {
    #[inline(always)]
    fn coerce(self) -> Ref<'a, T, A> {
        Ref(self.0, self.1, PhantomData)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T> AsRef<'a, T, Read> for &'a T {
    #[inline(always)]
    fn coerce(self) -> Ref<'a, T, Read> {
        Ref::shared(self)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T, A> AsRef<'a, T, A> for &'a mut T {
    #[inline(always)]
    fn coerce(self) -> Ref<'a, T, A> {
        Ref(self, Watch::NONE, PhantomData)
    }
}

type Element<'a, R> = Ref<'a, <R as Items<'a>>::Item, <R as Items<'a>>::Access>;
type Part<'a, R> = Slice<'a, <R as Items<'a>>::Item, <R as Items<'a>>::Access>;

/// The place `*r`.
#[inline(always)]
pub fn deref<R: Reference>(r: R) -> R {
    r
}

/// `&place`.
#[inline(always)]
pub fn share<R: Reference<Access: Readable>>(place: R) -> R::Shared {
    place.downgrade(Readability(()))
}

/// `&mut place`.
#[inline(always)]
pub fn lend<R: Reference<Access: Writable>>(place: R) -> R {
    place
}

/// Reads a place.
#[inline(always)]
pub fn load<T: Copy, A: Readable>(place: Ref<'_, T, A>, site: &'static Site, mode: Mode) -> T {
    if mode.may_track && place.1.is_on() {
        place.1.read(place.0, site);
    }
    // SAFETY: a `Ref` points to a valid `T`.
    unsafe { *place.0 }
}

/// Reads a place for a pattern that may not need it. If it does, a [`load`] tells the tracker.
#[inline(always)]
pub fn peek<T: Copy, A: Readable>(place: Ref<'_, T, A>) -> T {
    // SAFETY: a `Ref` points to a valid `T`.
    unsafe { *place.0 }
}

/// Reads a place, and tells the tracker that this is the atomic `action`.
#[inline(always)]
pub(crate) fn load_as<T: Copy, A>(place: Ref<'_, T, A>, action: Action, site: &'static Site) -> T {
    if place.1.is_on() {
        place.1.atomic(place.0.addr(), size_of::<T>(), action, site);
    }
    // SAFETY: a `Ref` points to a valid `T`.
    unsafe { *place.0 }
}

/// A place on which a `#[gpu_fn]` method can be called.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this method on a slice",
    note = "slices have `len`, `is_empty`, `get`, `get_mut`, `get_unchecked`, `get_unchecked_mut`, `swap` and `fill`, and `for` loops over them"
)]
pub trait Receiver {
    /// What the place holds.
    type Value;
    /// Reads it.
    fn receiver(self, site: &'static Site, mode: Mode) -> Self::Value;
}

impl<T: Copy, A: Readable> Receiver for Ref<'_, T, A> {
    type Value = T;
    #[inline(always)]
    fn receiver(self, site: &'static Site, mode: Mode) -> T {
        load(self, site, mode)
    }
}

/// Writes a place.
#[inline(always)]
pub fn store<T: Copy, A: Writable>(
    place: Ref<'_, T, A>,
    value: T,
    site: &'static Site,
    mode: Mode,
) {
    if mode.may_track && place.1.is_on() {
        // SAFETY: a `Ref` points to a valid `T`, in the memory that its watch was made for.
        unsafe { place.1.write(place.0, value, site) };
    }
    store_unwatched(place, value);
}

/// Writes a place, for an access that the tracker has been told of.
#[inline(always)]
pub(crate) fn store_unwatched<T: Copy, A: Writable>(place: Ref<'_, T, A>, value: T) {
    // SAFETY: a writable `Ref` may write, and no real reference to its target is alive.
    unsafe { *place.0 = value }
}

/// The place `whole.field`.
#[inline(always)]
pub fn field<'a, T, F, A>(whole: Ref<'a, T, A>, pick: impl Fn(&T) -> &F) -> Ref<'a, F, A> {
    // SAFETY: a `Ref` points to a valid `T`, and the reference ends before any write.
    let address = std::ptr::from_ref(pick(unsafe { &*whole.0 })).addr();
    let offset = address.wrapping_sub(whole.0.addr());
    assert!(offset <= size_of::<T>() - size_of::<F>(), "a kernel cannot follow `Deref`");
    Ref(whole.0.with_addr(address).cast(), whole.1, PhantomData)
}

/// The number of elements.
#[inline(always)]
pub fn len<'a>(items: impl Items<'a>) -> usize {
    items.slice().1
}

/// Whether there are no elements.
#[inline(always)]
pub fn is_empty<'a>(items: impl Items<'a>) -> bool {
    len(items) == 0
}

/// The element at `i`, if there is one.
#[inline(always)]
pub fn get<'a, R: Items<'a>>(items: R, i: usize) -> Option<Element<'a, R>> {
    items.slice().get(i)
}

/// The place `items[i]`.
#[inline(always)]
pub fn index<'a, R: Items<'a>>(items: R, i: usize, site: &'static Site) -> Outcome<Element<'a, R>> {
    match get(items, i) {
        Some(element) => Ok(element),
        None => Err(Fault::new(site, Cause::Index, [i as u64, len(items) as u64])),
    }
}

/// The element at `i`. Only the CPU back end checks the index.
///
/// # Safety
///
/// `i` is less than the length.
#[inline(always)]
pub unsafe fn get_unchecked<'a, R: Items<'a>>(
    items: R,
    i: usize,
    site: &'static Site,
) -> Outcome<Element<'a, R>> {
    index(items, i, site)
}

/// The place `items[start..end]`.
#[inline(always)]
pub fn range<'a, R: Items<'a>>(
    items: R,
    start: usize,
    end: usize,
    site: &'static Site,
) -> Outcome<Part<'a, R>> {
    if start > end {
        Err(Fault::new(site, Cause::RangeOrder, [start as u64, end as u64]))
    } else if end > len(items) {
        Err(Fault::new(site, Cause::RangeEnd, [end as u64, len(items) as u64]))
    } else {
        let whole = items.slice();
        Ok(Slice(whole.0.wrapping_add(start), end - start, whole.2, PhantomData))
    }
}

/// The place `items[start..]`.
#[inline(always)]
pub fn range_from<'a, R: Items<'a>>(
    items: R,
    start: usize,
    site: &'static Site,
) -> Outcome<Part<'a, R>> {
    range(items, start, len(items), site)
}

/// The place `items[start..=last]`.
#[inline(always)]
pub fn range_through<'a, R: Items<'a>>(
    items: R,
    start: usize,
    last: usize,
    site: &'static Site,
) -> Outcome<Part<'a, R>> {
    range(items, start, last.saturating_add(1), site)
}

/// `Option::copied`.
#[inline(always)]
pub fn copied<T: Copy, A: Readable>(
    option: Option<Ref<'_, T, A>>,
    site: &'static Site,
) -> Option<T> {
    option.map(|place| load(place, site, Mode::ANY))
}

/// `mem::swap`.
#[inline(always)]
pub fn exchange<T: Copy, A: Readable + Writable, B: Readable + Writable>(
    a: Ref<'_, T, A>,
    b: Ref<'_, T, B>,
    site: &'static Site,
) {
    let held = load(a, site, Mode::ANY);
    store(a, load(b, site, Mode::ANY), site, Mode::ANY);
    store(b, held, site, Mode::ANY);
}

/// Swaps two elements.
#[inline(always)]
pub fn swap<'a, R: Items<'a, Item: Copy, Access: Readable + Writable>>(
    items: R,
    i: usize,
    j: usize,
    site: &'static Site,
) -> Outcome<()> {
    exchange(index(items, i, site)?, index(items, j, site)?, site);
    Ok(())
}

/// Sets every element.
pub fn fill<'a, R: Items<'a, Item: Copy, Access: Writable>>(
    items: R,
    value: R::Item,
    site: &'static Site,
) {
    (0..).map_while(|i| get(items, i)).for_each(|place| store(place, value, site, Mode::ANY));
}
