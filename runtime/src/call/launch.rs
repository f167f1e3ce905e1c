//! A kernel with its arguments, and the ABI that both back ends follow.

use smallvec::SmallVec;

use super::origin::Origin;
use crate::base::error::Result;
use crate::kernel::Data;
use crate::kernel::expansion::Argument;
use crate::kernel::launch::Kernel;
use crate::kernel::program::Image;
use crate::memory::{ALIGNMENT, Extent, Space};
use crate::segment::Access;
use crate::tracking::view::{AtomicInOut, FromShared, In, InOut, Out, Region};

/// A kernel and its arguments, ready for `Stream::launch`.
#[must_use = "a kernel runs only when a stream launches it"]
#[derive(Debug)]
pub struct Launch<'a> {
    pub(crate) kernel: &'static Kernel,
    pub(crate) origin: Origin,
    /// The parameters in order, each starting a new word. A generated kernel takes a buffer as an
    /// address and a length. A foreign one takes the address alone, and its twin's words follow.
    pub(crate) words: SmallVec<[u64; 20]>,
    pub(crate) buffers: SmallVec<[(&'a Region, Access); 8]>,
}

/// The CUDA C++ of a launch's kernel, for the project's tests.
///
/// # Errors
///
/// If the kernel is past a limit.
pub fn cuda_source(launch: &Launch<'_>) -> Result<Option<String>> {
    Ok(match launch.kernel.program()?.image {
        Image::Source { text, .. } => Some(text),
        Image::Ptx(_) | Image::Cubin(_) => None,
    })
}

/// A step's view of a buffer, as a kernel's argument.
pub trait View<'a> {
    /// The memory, what the kernel does with it, and its number of elements.
    fn parts(&self) -> (&'a Region, Access, usize);
}

macro_rules! views {
    ($($view:ident: $access:ident),*) => {$(
        impl<'a, T: Data> View<'a> for $view<'a, T> {
            #[inline]
            fn parts(&self) -> (&'a Region, Access, usize) {
                (self.region, Access::$access, self.len())
            }
        }
    )*};
}

views!(In: Read, InOut: Update, AtomicInOut: Atomic, Out: Write);

/// Builds a [`Launch`] in place.
pub mod arguments {
    use super::*;

    /// A launch with no arguments yet.
    ///
    /// # Safety
    ///
    /// The arguments that follow match the kernel's parameters, in type and in access.
    #[inline]
    pub unsafe fn start<'a>(kernel: &'static Kernel, origin: Origin) -> Launch<'a> {
        Launch { kernel, origin, words: SmallVec::new(), buffers: SmallVec::new() }
    }

    /// Adds a buffer's address, and declares the access.
    #[inline]
    pub fn address<'a>(launch: &mut Launch<'a>, view: &impl View<'a>) {
        let (region, access, _) = view.parts();
        launch.words.push(region.extent.address);
        launch.buffers.push((region, access));
    }

    /// Adds a buffer's address and length, and declares the access.
    #[inline]
    pub fn buffer<'a>(launch: &mut Launch<'a>, view: &impl View<'a>) {
        address(launch, view);
        launch.words.push(view.parts().2 as u64);
    }

    /// Adds a buffer, or an empty one, and then whether it was given.
    #[inline]
    pub fn optional_buffer<'a>(launch: &mut Launch<'a>, view: &Option<impl View<'a>>) {
        static ABSENT: Region = Region {
            extent: Extent { address: ALIGNMENT as u64, bytes: 0, space: Space::Device },
            owner: None,
            name: "None",
        };
        match view {
            Some(view) => buffer(launch, view),
            // SAFETY: the region has no memory.
            None => buffer(launch, &unsafe { In::<u8>::from_shared(&ABSENT) }),
        }
        value(launch, &view.is_some());
    }

    /// Adds the address and length of a buffer whose access is declared already.
    #[inline]
    pub fn buffer_again<'a>(launch: &mut Launch<'a>, view: &impl View<'a>) {
        let (region, _, len) = view.parts();
        launch.words.extend_from_slice(&[region.extent.address, len as u64]);
    }

    /// Adds a value.
    #[inline]
    pub fn value<T: Argument>(launch: &mut Launch<'_>, value: &T) {
        for bytes in bytemuck::bytes_of(value).chunks(8) {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            launch.words.push(u64::from_ne_bytes(word));
        }
    }

    /// Checks at compile time that parameters of these sizes fit on every supported driver.
    pub const fn fit(mut sizes: &[usize]) {
        let mut total = 0;
        while let [size, rest @ ..] = sizes {
            total += size.next_multiple_of(16);
            sizes = rest;
        }
        assert!(
            total <= 4000,
            "a kernel's arguments exceed 4000 bytes; pass large ones in a buffer"
        );
    }
}
