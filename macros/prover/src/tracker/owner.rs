//! The short form of a cell that only one thread has touched, all at one time.
//!
//! Most cells of most buffers stay so for a whole launch. Such a cell has no race, and one word
//! holds all that a later access can ask about it.

use super::clock::Stamp;

/// A time and a thread, and the sites of that thread's last read and last write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(pub u64);

/// The bits of a site. It is kept with one added, so that zero means none.
const SITE_BITS: u32 = 15;
const READ: u64 = (1 << SITE_BITS) - 1;
const WRITE: u64 = READ << SITE_BITS;

impl Owner {
    /// Of a cell that nothing has touched.
    pub const NOBODY: Self = Self(0);
    /// Of a cell whose accesses are in the full records.
    pub const RECORDS: Self = Self(u64::MAX);

    /// The thread and time of a stamp, with no access yet. A late time does not fit.
    #[inline(always)]
    pub fn new(stamp: Stamp) -> Option<Self> {
        let moment = stamp.0 / Stamp::SITES as u64;
        (moment < u64::MAX >> (2 * SITE_BITS)).then_some(Self(moment << (2 * SITE_BITS)))
    }

    /// The cell's owner after a read by `running`, if it still has one.
    #[inline(always)]
    pub fn after_read(self, running: Self, site: usize) -> Option<Self> {
        self.allows(running).then_some(Self(running.0 | self.0 & WRITE | (site as u64 + 1)))
    }

    /// The same for a write. There is no room for an earlier write, unless a read stands for it:
    /// whatever would race with the overwritten value also races with that read.
    #[inline(always)]
    pub fn after_write(self, running: Self, site: usize) -> Option<Self> {
        let has_room = !self.has_written() || self.0 & READ != 0;
        let owner = Self(running.0 | self.0 & READ | (site as u64 + 1) << SITE_BITS);
        (self.allows(running) && has_room).then_some(owner)
    }

    #[inline(always)]
    fn allows(self, running: Self) -> bool {
        self.0 == Self::NOBODY.0 || self.0 & !(READ | WRITE) == running.0
    }

    #[inline(always)]
    pub fn has_written(self) -> bool {
        self.0 & WRITE != 0
    }

    /// The stamps of the read and of the write.
    #[inline(always)]
    pub fn stamps(self) -> [Option<Stamp>; 2] {
        let moment = (self.0 >> (2 * SITE_BITS)) * Stamp::SITES as u64;
        let stamp = |site: u64| Some(Stamp(moment + site.checked_sub(1)?));
        [stamp(self.0 & READ), stamp((self.0 & WRITE) >> SITE_BITS)]
    }
}
