//! Device or pinned memory that is kept for reuse.
//!
//! A block comes back at once, with the claims of the work that still uses it. The lane that had
//! it last may take it again while it is busy, because its steps wait for those claims on the
//! device. So a pipeline that is called in a loop sees the same addresses, and its graphs need no
//! patches.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::backend::Backend;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock::lock;
use crate::faults;
use crate::memory::{ALIGNMENT, Extent, Space};
use crate::tracking::ticket::Claims;

/// A pool that must grow first frees what it holds beyond this or twice its peak use.
const ALLOWANCE: usize = 64 << 20;

/// A search for an idle block asks about this many, so that its cost does not grow with the pool.
const MOST_POLLED: usize = 16;

#[derive(Debug)]
pub(crate) struct Pool {
    backend: Arc<dyn Backend>,
    space: Space,
    stock: Mutex<Stock>,
}

#[derive(Debug, Default)]
struct Stock {
    free: BTreeMap<Key, Block>,
    free_bytes: usize,
    used_bytes: usize,
    peak_bytes: usize,
    last_id: u64,
}

/// A block's size, home and id. The choice of a block so does not depend on the order in which
/// they came back.
type Key = (usize, u64, u64);

#[derive(Debug)]
pub(crate) struct Block {
    pub extent: Extent,
    pub id: u64,
    /// The lane that took it last, or zero.
    pub home: u64,
    pub claims: Claims,
}

/// Who will use a block first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Taker {
    /// The host, at once: the block must be idle.
    Host,
    /// Steps on this lane, which will wait for the block's claims.
    Lane(u64),
}

impl Taker {
    fn home(self) -> u64 {
        match self {
            Self::Host => 0,
            Self::Lane(lane) => lane,
        }
    }
}

/// The block sizes that serve a request, without wasting more than half.
pub(crate) fn fitting(bytes: usize) -> std::ops::RangeInclusive<usize> {
    bytes..=bytes.saturating_mul(2).max(2 * ALIGNMENT)
}

/// Rounds up to one of eight sizes between powers of two.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of(((1 << bytes.ilog2()) / 8).max(ALIGNMENT))
}

impl Pool {
    pub fn new(backend: Arc<dyn Backend>, space: Space) -> Self {
        Self { backend, space, stock: Mutex::default() }
    }

    /// A block of at least `bytes`, which is from 1 to `isize::MAX`.
    pub fn take(&self, bytes: usize, taker: Taker) -> Result<Block> {
        let reused = lock(&self.stock).reuse(bytes, taker);
        let mut block = match reused {
            Some(block) => block,
            None => self.grow(bytes)?,
        };
        block.home = taker.home();
        Ok(block)
    }

    pub fn put(&self, block: Block) {
        let mut stock = lock(&self.stock);
        stock.used_bytes -= block.extent.bytes;
        stock.free_bytes += block.extent.bytes;
        stock.free.insert((block.extent.bytes, block.home, block.id), block);
    }

    /// In use or pooled.
    pub fn bytes(&self) -> usize {
        let stock = lock(&self.stock);
        stock.used_bytes + stock.free_bytes
    }

    /// Frees every pooled block, after the work on it.
    pub fn trim(&self) {
        self.shrink_to(0);
        let mut stock = lock(&self.stock);
        stock.peak_bytes = stock.used_bytes;
    }

    fn grow(&self, bytes: usize) -> Result<Block> {
        let allowance = lock(&self.stock).peak_bytes.saturating_mul(2).max(ALLOWANCE);
        self.shrink_to(allowance);
        let extent = match self.backend.allocate(self.space, size_class(bytes)) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.squeeze(bytes)?,
            outcome => outcome?,
        };
        let mut stock = lock(&self.stock);
        stock.count_used(extent.bytes);
        stock.last_id += 1;
        Ok(Block { extent, id: stock.last_id, home: 0, claims: Claims::default() })
    }

    /// The last try: with an empty pool, and no rounding.
    fn squeeze(&self, bytes: usize) -> Result<Extent> {
        self.trim();
        self.backend.allocate(self.space, bytes.next_multiple_of(ALIGNMENT)).map_err(|error| {
            if error.kind() != ErrorKind::OutOfMemory {
                return error;
            }
            let memory = if self.space == Space::Device { "device" } else { "pinned" };
            let message = format!(
                "out of {memory} memory: {} cannot give {bytes} more bytes, with {} in this \
                 `Gpu`'s buffers; drop some, or work in smaller pieces",
                self.backend.name(),
                self.bytes(),
            );
            Error::new(ErrorKind::OutOfMemory, message)
        })
    }

    fn shrink_to(&self, free_bytes: usize) {
        loop {
            // The lock is not held while waiting or freeing, which may take long.
            let Some(block) = lock(&self.stock).evict(free_bytes) else { return };
            block.claims.settle();
            faults::forget(block.extent.addresses());
            // SAFETY: the block came from this back end, no buffer or call holds it, and the work
            // that was left on it has just been waited for.
            unsafe { self.backend.free(block.extent) };
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Stock {
    fn reuse(&mut self, bytes: usize, taker: Taker) -> Option<Block> {
        let home = taker.home();
        let own = self.sizes(bytes).find_map(|size| {
            let blocks = self.free.range((size, home, 0)..);
            let mut blocks = blocks.take_while(|(key, _)| (key.0, key.1) == (size, home));
            match taker {
                Taker::Host => first_idle(blocks),
                Taker::Lane(_) => blocks.next().map(|(key, _)| *key),
            }
        });
        let key = own.or_else(|| self.sizes(bytes).find_map(|size| self.any_idle(size)))?;
        let mut block = self.remove(key)?;
        if taker != Taker::Lane(block.home) {
            // They have finished.
            block.claims = Claims::default();
        }
        self.count_used(block.extent.bytes);
        Some(block)
    }

    /// The sizes of the pooled blocks that serve a request, in rising order.
    fn sizes(&self, bytes: usize) -> impl Iterator<Item = usize> {
        let from = |least: usize| self.free.range((least, 0, 0)..).next().map(|(key, _)| key.0);
        let sizes = std::iter::successors(from(bytes), move |size| from(size + 1));
        sizes.take_while(move |size| fitting(bytes).contains(size))
    }

    /// Looks among the first blocks of each home, so that one busy lane hides no others.
    fn any_idle(&self, size: usize) -> Option<Key> {
        let from =
            |home| self.free.range((size, home, 0)..(size + 1, 0, 0)).next().map(|it| it.0.1);
        std::iter::successors(from(0), |home| from(home + 1))
            .find_map(|home| first_idle(self.free.range((size, home, 0)..=(size, home, u64::MAX))))
    }

    /// A large idle block, or else the largest, while more than `free_bytes` are pooled.
    fn evict(&mut self, free_bytes: usize) -> Option<Block> {
        if self.free_bytes <= free_bytes {
            return None;
        }
        let largest = *self.free.last_key_value()?.0;
        self.remove(first_idle(self.free.iter().rev()).unwrap_or(largest))
    }

    fn remove(&mut self, key: Key) -> Option<Block> {
        let block = self.free.remove(&key)?;
        self.free_bytes -= block.extent.bytes;
        Some(block)
    }

    fn count_used(&mut self, bytes: usize) {
        self.used_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
    }
}

fn first_idle<'s>(blocks: impl Iterator<Item = (&'s Key, &'s Block)>) -> Option<Key> {
    blocks.take(MOST_POLLED).find(|(_, block)| block.claims.poll()).map(|(key, _)| *key)
}
